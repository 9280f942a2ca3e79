# The seeded house's troubled automations. The events that they wait for are fired once.
automation:
  - id: doorbell_light
    alias: Garden light when the doorbell rings
    triggers: [{trigger: event, event_type: doorbell_rang}]
    conditions: [{condition: state, entity_id: binary_sensor.kitchen_window, state: "on"}]
    actions: [{action: light.turn_on, target: {area_id: garden}}]
  - id: doorbell_message
    alias: Tell me when the doorbell rings
    triggers: [{trigger: event, event_type: doorbell_rang}]
    actions: [{action: notify.mobile_app_old_phone, data: {message: Someone is at the door.}}]
  - id: cellar_dehumidifier
    alias: Dry the cellar
    triggers: [{trigger: numeric_state, entity_id: sensor.cellar_humidity, above: 70}]
    conditions: ["{{ is_state('light.garden_lamp', 'off') }}"]
    actions: [{action: switch.turn_on, target: {entity_id: switch.dehumidifier}}]
