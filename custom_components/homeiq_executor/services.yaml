run_program:
  fields:
    name:
      required: true
      example: weekly_energy
      selector: {select: {options: [], custom_value: true, mode: dropdown}}
    arguments: {example: '{"days": 7}', selector: {object: }}
    purpose: {selector: {text: }}
    dry_run: {selector: {boolean: }}
execute:
  fields:
    code: {required: true, example: sum(watts), selector: {text: {multiline: true}}}
    context: {example: '{"watts": [40, 60]}', selector: {object: }}
    tools: {example: home.call_service, selector: {text: {multiple: true}}}
    purpose: {selector: {text: }}
    dry_run: {selector: {boolean: }}
