# Automations for test_inspecting.py. Every secret has SECRET or 4711 in it.
# sensor.diary is hidden. Its name is "Secret whereabouts", and its states start with SECRET.
input_text:
  keypad_code: {initial: ""}
input_boolean:
  guest: {initial: false}
shell_command:
  fails: "sh -c 'exit 3' SECRETargument"
script:
  look:
    sequence: [{variables: {place: "{{ states('sensor.diary') }}"}}, {delay: "{{ place | int }}"}]
  pass_on:
    sequence: [{action: script.wait, data: {name: "{{ name }}"}}]
  wait:
    sequence: [{delay: "{{ name | int }}"}]
  arm:
    fields: {digits: {default: !secret pin}}
    sequence:
      - {action: alarm_control_panel.alarm_arm_away, target: {entity_id: alarm_control_panel.security}, data: {code: !secret pin}}
automation:
  - id: secrets
    alias: Secrets
    description: "The gate's PIN is 4711. See https://me:SECRETa@nas.local/SECRETb?x=SECRETc"
    variables:
      word: !secret word
      who: {"47110": Robin}
      call: "{{ 'https://api.example/?id=' ~ 'SECRETd' ~ token }}"
    triggers:
      - {trigger: webhook, webhook_id: SECREThook, local_only: true}
      - {trigger: state, entity_id: input_text.keypad_code, to: SECRETphrase}
      - {trigger: event, event_type: go, event_data: {}}
      - {trigger: event, event_type: keypad, event_data: {entered: 47112}}
    conditions: ["{{ trigger.event.data.pin | default(0) != 47113 }}"]
    actions:
      - {action: shell_command.fails, data: {headers: {Authorization: Bearer SECRETe}, body: SECRETf}}
      - {action: logbook.log, data: {name: Gate, message: "Opened with {{ word | int }}"}}
  - id: from_blueprint
    alias: From a blueprint
    use_blueprint: {path: tangled.yaml, input: {lamp: light.attic_spots, word: !secret word}}
  - id: bad_blueprint
    alias: Bad blueprint
    use_blueprint: {path: tangled.yaml, input: {lamp: 5, word: SECRETinput}}
  - id: hidden_trigger
    alias: Hidden trigger
    description: Follows the secret whereabouts.
    variables: {place: "{{ states.sensor.diary.state }}"}
    triggers: [{trigger: state, entity_id: sensor.diary, to: SECRETthere}]
    actions: [{delay: "{{ place | int }}"}]
  - id: hidden_condition
    alias: Hidden condition
    triggers: [{trigger: event, event_type: go}]
    conditions:
      - or:
          - {condition: state, entity_id: sensor.diary, state: SECRETelsewhere}
          - {condition: device, domain: light, type: is_on, device_id: "$DEVICE", entity_id: "$HIDDEN"}
    actions: []
  - id: nested
    alias: Nested
    triggers: [{trigger: state, entity_id: sensor.tide, to: high}]
    actions:
      - parallel:
          - {delay: 0}
          - repeat: {while: "{{ repeat.index < 3 }}", sequence: {action: logbook.log, data: {name: A, message: Round}}}
      - choose:
          - conditions: {condition: numeric_state, entity_id: sensor.hall_smoke_alarm_battery, above: 50}
            sequence: []
      - if: {not: [{condition: state, entity_id: [input_boolean.guest], state: "off"}]}
        then: []
      - and:
          - "{{ true }}"
          - {condition: state, entity_id: [input_boolean.guest, sensor.tide], state: "off"}
      - {stop: Never}
  - id: by_device
    alias: By device
    triggers:
      - {trigger: event, event_type: go}
      - {trigger: device, domain: light, type: turned_on, device_id: "$DEVICE_SHOWN", entity_id: "$SHOWN"}
    conditions: [{condition: device, domain: light, type: is_on, device_id: "$DEVICE_SHOWN", entity_id: "$SHOWN"}]
    actions: [{action: light.turn_off, target: {entity_id: light.landing_lights}}]
  - id: no_number
    alias: No number
    triggers: [{trigger: event, event_type: go}]
    conditions:
      - {condition: state, entity_id: input_boolean.guest, state: "on", enabled: false}
      - {condition: numeric_state, entity_id: sensor.tide, above: 1}
    actions: []
  - id: bad_variable
    alias: Bad variable
    variables: {share: "{{ 1 / 0 }}"}
    triggers: [{trigger: event, event_type: go}]
    actions: []
  - id: calls_hidden
    alias: Calls hidden
    triggers: [{trigger: state, entity_id: sensor.tide, to: high}]
    actions: [{action: script.look}]
  - id: passes_hidden
    alias: Passes hidden
    triggers: [{trigger: state, entity_id: sensor.tide, to: high}]
    actions: [{action: script.pass_on, data: {name: "{{ states('sensor.diary') }}"}}]
  - id: reads_all
    alias: Reads all
    triggers: [{trigger: event, event_type: go}]
    actions: [{delay: "{{ states | map(attribute='state') | select('search', 'Ther') | first | int }}"}]
  - id: never_the_time
    alias: Never the time
    triggers: [{trigger: event, event_type: go}]
    conditions: [{not: [{condition: time, after: "00:00:00"}]}]
    actions: []
  - id: timed_out
    alias: Timed out
    triggers: [{trigger: event, event_type: go}]
    actions: [{wait_template: "{{ false }}", timeout: 0, continue_on_timeout: false}]
  - id: busy
    alias: Busy
    triggers: [{trigger: event, event_type: go}, {trigger: state, entity_id: sensor.tide, to: high}]
    actions:
      - {domain: light, type: turn_off, device_id: "$DEVICE_SHOWN", entity_id: "$SHOWN"}
      - {delay: 3600}
  - alias: Without an id
    trigger: {platform: event, event_type: never}
    action:
      - {action: scene.create, data: {scene_id: before, snapshot_entities: light.attic_lamp}}
      - {scene: scene.before}
      - {action: script.long_gone}
      - {condition: template, value_template: "{{ states('sensor.room_' ~ 1) or states.vacuum.gone.state }}"}
  - id: turned_off
    alias: Turned off
    initial_state: false
    triggers: [{trigger: state, entity_id: input_boolean.guest, to: "on"}]
    actions: []
  - id: broken
    alias: Broken
    triggers: [{trigger: state}]
    actions: []
