tools:
  home.turn_on:
    kind: mcp
    description: Turn on a lamp
    effect: write
    url: http://127.0.0.1:8123/api/mcp
    private: true
    headers: {Authorization: "Bearer ${HA_TOKEN}"}
    tool: intent__HassTurnOn
    input:
      additionalProperties: false
      required: [name]
      properties: {name: {enum: [Desk lamp, Porch light]}}

  energy.by_day:
    kind: sql
    description: Rows of day and kwh for one meter
    dsn: postgresql://executor:${DB_PASSWORD}@127.0.0.1:5432/homeiq
    query: |
      SELECT taken::date AS day, sum(kwh) AS kwh FROM readings
      WHERE meter = %(meter)s AND taken >= %(since)s
      GROUP BY day ORDER BY day
    max_rows: 1000
    input:
      additionalProperties: false
      required: [meter]
      properties:
        meter: {type: string}
        since: {type: string, format: date, default: "2000-01-01"}

  stats.spread:
    kind: python
    description: The mean and standard deviation of some numbers
    code: |
      import statistics
      _ = {"mean": statistics.fmean(values), "deviation": statistics.pstdev(values)}
    input:
      additionalProperties: false
      required: [values]
      properties: {values: {type: array, items: {type: number}}}

  text.jq:
    kind: command
    description: Apply a jq filter to JSON text
    argv: [/usr/bin/jq, --compact-output, "{filter}"]
    stdin: text
    input:
      additionalProperties: false
      required: [filter, text]
      properties: {filter: {type: string}, text: {type: string}}

  home.door:
    kind: http
    private: true
    headers: {Authorization: "Bearer ${HA_TOKEN}"}
    effect: write
    description: Lock or unlock a door
    method: POST
    url: http://127.0.0.1:8123/api/services/lock/{service}
    audit: [service, entity_id]
    approval:
      unless: {required: [service], properties: {service: {const: lock}}}
    input:
      additionalProperties: false
      required: [service, entity_id]
      properties:
        service: {enum: [lock, unlock]}
        entity_id: {type: string, pattern: '^[a-z0-9_]+\.[a-z0-9_]+$'}

callers:
  assistant: {token: "${ASSISTANT_TOKEN}", tools: ["data.*", home.turn_on]}
