# Home Assistant's REST API, written out as `http` tools. For most houses, home.yaml is better.
# Set HA_TOKEN, then: homeiq-executor tools check --connect examples/home-assistant.yaml
version: 1

x-home: &home
  kind: http
  effect: read
  private: true
  headers: {Authorization: "Bearer ${HA_TOKEN}"}

x-entity: &entity {type: string, pattern: '^[a-z0-9_]+\.[a-z0-9_]+$'}
x-entities: &entities
  anyOf: [*entity, {type: array, items: *entity, minItems: 1, maxItems: 25}]
x-time: &time {type: string, description: "ISO 8601, such as 2026-01-05T18:00:00+01:00"}
x-state: &state
  type: object
  properties:
    entity_id: {type: string}
    state: {type: string}
    attributes: {type: object}
    last_changed: {type: string}

tools:
  home.states:
    <<: *home
    description: |
      The present state of every entity. Use it to find an entity_id by attributes['friendly_name'].
      A state is always text, such as '21.5', 'on', 'unknown' or 'unavailable'.
    url: http://127.0.0.1:8123/api/states
    output: {type: array, items: *state}

  home.state:
    <<: *home
    description: The present state and attributes of one entity
    url: http://127.0.0.1:8123/api/states/{entity_id}
    input:
      additionalProperties: false
      required: [entity_id]
      properties: {entity_id: *entity}
    output: *state

  # Home Assistant takes a flag such as no_attributes to be on whatever its value, so the url fixes
  # it. It reads only the first of a repeated name, so a list is joined with commas.
  home.history:
    <<: *home
    description: |
      State history between two times: one list for each entity that has any, oldest first.
      A row is a change, so rows are unevenly spaced, and the first may be the state at start_time.
      A state is text, and may be 'unknown' or 'unavailable'. Ten days are kept by default.
    url: http://127.0.0.1:8123/api/history/period/{start_time}?no_attributes
    lists: comma
    input:
      additionalProperties: false
      # Without end_time, the answer would stop a day after start_time and not say so.
      required: [filter_entity_id, start_time, end_time]
      properties: {filter_entity_id: *entities, start_time: *time, end_time: *time}
    output:
      type: array
      items:
        type: array
        items:
          type: object
          properties:
            entity_id: {type: string}
            state: {type: string}
            last_changed: {type: string}

  home.logbook:
    <<: *home
    description: |
      What happened between two times, oldest first. An entry has a state or else a message.
      Sensors that measure something are left out: use home.history for those.
    url: http://127.0.0.1:8123/api/logbook/{start_time}
    lists: comma
    input:
      additionalProperties: false
      required: [start_time, end_time]
      properties: {start_time: *time, end_time: *time, entity: *entities}
    output:
      type: array
      items:
        type: object
        properties:
          when: {type: string}
          name: {type: string}
          entity_id: {type: string}
          state: {type: string}
          message: {type: string}

  home.template:
    <<: *home
    description: |
      Render a Jinja template, which can look up areas and devices: {{ area_entities('kitchen') }}
      The answer is text. For data, end the expression with `| tojson` and use json.loads.
    method: POST
    url: http://127.0.0.1:8123/api/template
    input:
      additionalProperties: false
      required: [template]
      properties: {template: {type: string}, variables: {type: object}}
    output: {type: string}

  home.camera:
    <<: *home
    description: A camera's present picture, usually a JPEG. Write it to a file to return it.
    url: http://127.0.0.1:8123/api/camera_proxy/{entity_id}
    input:
      additionalProperties: false
      required: [entity_id]
      properties: {entity_id: {type: string, pattern: '^camera\.[a-z0-9_]+$'}}
    output: {type: string, format: binary}

  # Add a domain only with care: cover opens garage doors, and scene and script can do anything.
  home.call_service:
    <<: *home
    effect: write
    description: |
      Switch a light, a socket or a fan, or set the heating: ('light', 'turn_on', 'light.porch')
      Gives the states that changed at once. An unknown entity is no error, so check its state.
    method: POST
    url: http://127.0.0.1:8123/api/services/{domain}/{service}
    audit: [domain, service, entity_id]
    input:
      additionalProperties: false
      required: [domain, service, entity_id]
      properties:
        domain: {enum: [light, switch, fan, climate]}
        service: {enum: [turn_on, turn_off, toggle, set_percentage, set_temperature]}
        entity_id: *entities
        brightness_pct: {type: number, minimum: 0, maximum: 100}
        color_temp_kelvin: {type: integer}
        percentage: {type: integer, minimum: 0, maximum: 100}
        temperature: {type: number}
    output: {type: array, items: *state}
