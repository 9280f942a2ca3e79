# HomeIQ's data API as tools. Set DATA_API_KEY, then: homeiq-executor tools check examples/tools.yaml
version: 1

x-data-api: &data_api
  kind: http
  effect: read
  method: POST
  private: true
  headers: {Authorization: "Bearer ${DATA_API_KEY}"}

tools:
  data.get_devices:
    <<: *data_api
    description: Every device in the house
    url: http://127.0.0.1:8006/mcp/tools/get_devices

  data.query_device_history:
    <<: *data_api
    description: State history of one entity between two times
    url: http://127.0.0.1:8006/mcp/tools/query_device_history
    send: json
    input:
      type: object
      additionalProperties: false
      required: [entity_id, start_time, end_time]
      properties:
        entity_id: {type: string, description: Such as sensor.power}
        start_time: {type: string, description: ISO 8601}
        end_time: {type: string, description: ISO 8601}
        fields: {type: array, items: {type: string}, description: The fields to return}

  data.search_events:
    <<: *data_api
    description: Events, filtered by entity, type and time
    url: http://127.0.0.1:8006/mcp/tools/search_events
    send: query
    input:
      type: object
      additionalProperties: false
      properties:
        entity_id: {type: string}
        event_type: {type: string, description: Such as state_changed}
        start_time: {type: string, description: ISO 8601}
        end_time: {type: string, description: ISO 8601}
        limit: {type: integer, minimum: 1}
