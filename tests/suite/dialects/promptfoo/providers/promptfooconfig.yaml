prompts:
  - {id: 'file://chat.yaml', label: chat}
  - {id: 'file://make.py:prompt', label: made}
providers:
  - {id: 'anthropic:messages:claude-sonnet-4-6', config: {max_tokens: 50}}
  - {id: 'ollama:chat:granite', config: {num_ctx: 4096}, prompts: [chat]}
  - {id: 'openai:responses:gpt-4.1', prompts: [chat]}
  - {id: 'exec: sh shout.sh', prompts: [made], transform: output + '!'}
  - {id: 'python:make.py', prompts: [made], config: {word: please}}
  - id: http
    prompts: [chat]
    config:
      url: '{{ env.OPENAI_BASE_URL }}/chat/completions'
      method: POST
      headers: {Authorization: 'Bearer {{ env.OPENAI_API_KEY }}'}
      body: {model: own, messages: '{{ prompt }}', user: '{{ order }}'}
      transformResponse: (json) => json.choices[0].message.content
defaultTest:
  vars: {tone: kind}
  assert: [{type: icontains, value: refund}]
scenarios:
  - config: [{vars: {order: 7}}, {vars: {order: 8, tone: curt}}]
    tests:
      - vars: {question: ["A \"refund\",\n\n  now", Where is it?]}
