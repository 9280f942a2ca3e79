# HomeIQ's data API as tools. Set DATA_API_KEY, then: homeiq-executor tools check examples/tools.yaml
version: 1

x-data-api: &data_api
  kind: http
  effect: read
  method: POST
  private: true
  headers: {Authorization: "Bearer ${DATA_API_KEY}"}

# The API pastes a time into its Flux query without quotes, so the pattern keeps Flux out of it.
x-time: &time
  type: string
  pattern: '^([-+:.0-9A-Za-z]+|now\(\))$'
  description: Relative as -24h or -7d, now(), or with a zone as 2026-01-05T00:00:00Z

# InfluxDB's records: one for each field of each point
x-records: &records
  type: array
  items:
    type: object
    properties:
      _time: {type: string}
      _field: {type: string}
      _value: {}
      entity_id: {type: string}

tools:
  data.get_devices:
    <<: *data_api
    description: Every device in the house, as the list `devices`
    url: http://127.0.0.1:8006/mcp/tools/get_devices
    output:
      type: object
      properties:
        count: {type: integer}
        devices:
          type: array
          items:
            type: object
            properties:
              device_id: {type: string}
              name: {type: string}
              manufacturer: {type: [string, "null"]}
              model: {type: [string, "null"]}
              area_id: {type: [string, "null"]}

  data.query_device_history:
    <<: *data_api
    description: |
      State history of one entity between two times, with one record for each field of each point.
      `data` is cut at 1,000 records, and `data_points` counts them all. If it is over 1,000, name
      fewer `fields` or ask for shorter spans.
    url: http://127.0.0.1:8006/mcp/tools/query_device_history
    send: json
    input:
      type: object
      additionalProperties: false
      required: [entity_id, start_time, end_time]
      properties:
        entity_id: {type: string, description: Such as sensor.power}
        start_time: *time
        end_time: *time
        fields: {type: array, items: {type: string}, description: The values of _field to keep}
    output:
      type: object
      properties:
        entity_id: {type: string}
        start_time: {type: string}
        end_time: {type: string}
        data_points: {type: integer}
        data: *records

  data.search_events:
    <<: *data_api
    description: |
      Events, filtered by entity, type and time. `count` is the length of `events`.
      `limit` keeps the oldest records of each entity and field, so `count` can be over it.
    url: http://127.0.0.1:8006/mcp/tools/search_events
    send: query
    input:
      type: object
      additionalProperties: false
      properties:
        entity_id: {type: string}
        event_type: {type: string, description: Such as state_changed}
        start_time: {<<: *time, default: -24h}
        end_time: {<<: *time, default: now()}
        limit: {type: integer, minimum: 1, default: 100}
    output:
      type: object
      properties:
        count: {type: integer}
        events: *records
