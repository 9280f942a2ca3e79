blueprint:
  name: Send a program's chart to a phone
  description: At a time of day, run a saved program of HomeIQ Executor, and send its text and chart.
  domain: automation
  input:
    program:
      name: Program
      selector: {entity: {filter: {integration: homeiq_executor, domain: button}}}
    phone:
      name: Phone
      selector: {device: {filter: {integration: mobile_app}}}
    at:
      name: Time
      default: "07:30:00"
      selector: {time: }
    days:
      name: Days
      default: [mon, tue, wed, thu, fri, sat, sun]
      selector:
        select:
          multiple: true
          mode: list
          options:
            - {value: mon, label: Monday}
            - {value: tue, label: Tuesday}
            - {value: wed, label: Wednesday}
            - {value: thu, label: Thursday}
            - {value: fri, label: Friday}
            - {value: sat, label: Saturday}
            - {value: sun, label: Sunday}
    arguments:
      name: Arguments
      default: {}
      selector: {object: }

variables:
  program: !input program
  # `program` is a Run button or a name. An unavailable button has no attributes.
  name: "{{ state_attr(program, 'program') or program | replace('button.homeiq_executor_run_', '') }}"
  title: "{{ name | replace('_', ' ') | capitalize }}"

triggers:
  - trigger: time
    at: !input at
    weekday: !input days

actions:
  - action: homeiq_executor.run_program
    data:
      name: !input program
      arguments: !input arguments
    response_variable: run
    continue_on_error: true
  - if: "{{ run is undefined }}"
    then:
      - domain: mobile_app
        type: notify
        device_id: !input phone
        title: "{{ title }}"
        message: The program failed. This automation's trace says why.
      - stop: The program failed
        error: true
  # A push holds 4 kB. The app fetches the picture from Home Assistant, with its own login.
  - domain: mobile_app
    type: notify
    device_id: !input phone
    title: "{{ title }}"
    message: "{{ (run.text or 'It has run.') | truncate(600) }}"
    data: "{{ {'image': run.image} if run.image else {} }}"
