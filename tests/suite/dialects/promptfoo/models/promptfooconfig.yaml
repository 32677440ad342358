prompts: ['file://ask.cjs']
providers:
  - {id: 'openai:gpt-4.1', label: plain}
  - id: openai:chat:gpt-4.1
    label: tools
    config:
      tools:
        - type: function
          function: {name: find, parameters: {type: object, properties: {what: {type: string, pattern: '^[0-9a-z]+$'}}}}
  - {id: 'ollama:granite', config: {temperature: 0.5}}
defaultTest:
  vars: {topic: [tea, rain, maps, owls]}
tests:
  - assert: [{type: finish-reason, value: stop}]
  - assert: [{type: is-valid-openai-tools-call}]
  - assert: [{type: not-similar, value: [sun, moon], threshold: 0.6}]
  - assert: [{type: not-llm-rubric, value: 'Is about {{ topic }}'}]
  - threshold: 0.6
    assert: [{type: llm-rubric, value: Is short, weight: 2}, {type: similar, value: sun}]
