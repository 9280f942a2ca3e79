openapi: 3.0.3
info: {title: Heating, version: 1.0}
servers:
  - url: https://{region}.heating.test/v1/
    variables: {region: {default: eu}}
security: [{key: []}]
paths:
  /zones/{zone-id}:
    parameters:
      - $ref: "#/components/parameters/Zone"
    get:
      operationId: getZone
      summary: One zone, such as the café
      parameters:
        - {name: fields, in: query, explode: false, schema: {type: array, items: {type: string}}}
      responses:
        200:
          description: The zone
          content: {application/json: {schema: {$ref: "#/components/schemas/Zone"}}}
    put:
      operationId: import
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Zone"}}}
      responses: {204: {description: Done}}
    head:
      responses: {200: {description: It exists}}
  /plan.png:
    get:
      security: []
      parameters:
        - {name: api_key, in: query, schema: {type: string, default: from-the-document}}
      responses: {200: {description: The plan, content: {image/png: {}}}}
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-API-Key}
  parameters:
    Zone: {name: zone-id, in: path, required: true, schema: {type: string, pattern: "(?!0)[0-9]+"}}
  schemas:
    Zone:
      allOf:
        - required: [id, mode]
          properties:
            id: {type: string, readOnly: true}
            mode: {type: string, enum: [on, off], nullable: true, example: on}
        - properties:
            target: {type: number, minimum: 5, exclusiveMinimum: true}
