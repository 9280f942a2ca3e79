// Types that all modules share. The namespace `Api` is generated from the service's own schemas.

type Child = Node | string | false | null | undefined | 0 | Child[];
type Tone = "good" | "warn" | "bad" | "busy" | "quiet";
type TokenKind = "token" | "admin";
type Schema = Record<string, any>;
type Call = Api.PastCall;

/** An open screen. `refresh` is called at once, and then every `seconds` while the screen is open. */
interface Page {
  view: Child;
  refresh?(): Promise<void>;
  seconds?: number;
}

interface Draft {
  code: string;
  context: string;
  program?: Api.ProgramVersion & { name: string }; // The saved program that is being edited
}

interface JSON {
  rawJSON(text: string): { rawJSON: string };
  isRawJSON?(value: unknown): boolean;
  parse(text: string, reviver: (key: string, value: any, parsed?: { source: string }) => any): any;
}
