BEGIN TRANSACTION;
CREATE TABLE earlier (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL REFERENCES programs ON DELETE CASCADE,
        sha256 TEXT NOT NULL,
        version TEXT NOT NULL
    );
INSERT INTO "earlier" VALUES(1,'daily_count','f0707d44b1d6212e66d847180808f71bbcdf6ab0864093126c0eb47e79732630','{"sha256":"f0707d44b1d6212e66d847180808f71bbcdf6ab0864093126c0eb47e79732630","by":"(admin)","time":"2026-12-29T06:46:08.810819+00:00","code":"0","description":"The first version","input":{"type":"object","additionalProperties":false},"tools":[],"writes":[],"signature":"daily_count()"}');
CREATE TABLE programs (
        name TEXT PRIMARY KEY,
        active TEXT,                      -- A version, as JSON
        proposal TEXT,                    -- The same
        stopped TEXT,                     -- Why the active version must be approved again
        state TEXT NOT NULL DEFAULT '{}'
    );
INSERT INTO "programs" VALUES('daily_count','{"sha256":"344a4205bc1fe76376880f5e62179701c4169d79adfcb8b5a57ee69f077db6cc","by":"(admin)","time":"2026-12-29T06:46:08.929782+00:00","code":"state[''runs''] = state.get(''runs'', 0) + step\nstate[''room''] = ''Küche''\nstate[''runs'']","description":"Counts its runs","input":{"type":"object","properties":{"step":{"type":"integer","default":1}}},"tools":["house.plug"],"writes":["house.plug"],"signature":"daily_count(*, step: int = 1)"}','{"sha256":"239cd0c4cd05dd658e0d91283fa5cb9919749b928c46bd410d3ee95531d0b2e8","by":"model","time":"2026-12-29T06:46:09.132158+00:00","code":"''proposed''","description":"A proposal","input":{"type":"object","additionalProperties":false},"tools":[],"writes":[],"signature":"daily_count()"}',NULL,'{"runs":41,"room":"Küche"}');
COMMIT;
PRAGMA user_version = 1;
