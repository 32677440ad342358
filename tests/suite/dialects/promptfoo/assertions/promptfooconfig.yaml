# Each test's `passes` is what promptfoo gives. benchmarks/promptfoo.py runs this folder's parent through both tools.
prompts: ['{{out}}']
providers: [echo]
assertionTemplates:
  schema: &schema {type: object, required: [n], properties: {n: {type: integer}}}
  short: {type: word-count, value: {max: 2}}
tests:
  - {metadata: {passes: true}, vars: {out: '142'}, assert: [{type: contains, value: 42}]}
  - {metadata: {passes: false}, vars: {out: '1,000'}, assert: [{type: contains, value: 1000}]}
  - {metadata: {passes: false}, vars: {out: 'it’s'}, assert: [{type: contains, value: "it's"}]}
  - {metadata: {passes: true}, vars: {out: '1.1'}, assert: [{type: equals, value: 1.10}]}
  - {metadata: {passes: false}, vars: {out: 'a '}, assert: [{type: equals, value: a}]}
  - {metadata: {passes: true}, vars: {out: 'x {"n": 1}'}, assert: [{type: not-equals, value: {n: 1}}]}
  - {metadata: {passes: true}, vars: {out: '{"m":2,"n":1.0}'}, assert: [{type: equals, value: {n: 1, m: 2}}]}
  - {metadata: {passes: false}, vars: {out: '{"n":true}'}, assert: [{type: equals, value: {n: 1}}]}
  - {metadata: {passes: false}, vars: {out: STRASSE}, assert: [{type: icontains, value: straße}]}
  - {metadata: {passes: false}, vars: {out: Sorry}, assert: [{type: not-icontains, value: sorry}]}
  - {metadata: {passes: true}, vars: {out: 'a, b c'}, assert: [{type: contains-all, value: '"a, b", c'}]}
  - {metadata: {passes: true}, vars: {out: a}, assert: [{type: not-contains-all, value: [a, b]}]}
  - {metadata: {passes: false}, vars: {out: B}, assert: [{type: not-icontains-any, value: 'a,b'}]}
  - {metadata: {passes: true}, vars: {out: hi Ann, who: Ann}, assert: [{type: contains-any, value: ['{{who}}', x]}]}
  - {metadata: {passes: false}, vars: {out: ' a'}, assert: [{type: starts-with, value: a}]}
  - {metadata: {passes: false}, vars: {out: "a\n\n"}, assert: [{type: regex, value: 'a$'}]}
  - {metadata: {passes: true}, vars: {out: 'é٣'}, assert: [{type: not-regex, value: '\w|\d'}]}
  - {metadata: {passes: false}, vars: {out: "```json\n{}\n```"}, assert: [{type: is-json}]}
  - {metadata: {passes: false}, vars: {out: NaN}, assert: [{type: is-json}]}
  - {metadata: {passes: true}, vars: {out: '7'}, assert: [{type: is-json, value: {required: [n]}}]}
  - {metadata: {passes: true}, vars: {out: '{"n":"1"}'}, assert: [{type: not-is-json, value: *schema}]}
  - {metadata: {passes: true}, vars: {out: 'a {"m":"}"} b {"n":1}'}, assert: [{type: contains-json, value: *schema}]}
  - {metadata: {passes: false}, vars: {out: 'a {"m":{"n":1} } b'}, assert: [{type: contains-json, value: *schema}]}
  - {metadata: {passes: true}, vars: {out: 'so {n: 1'}, assert: [{type: contains-json, value: *schema}]}
  - {metadata: {passes: true}, vars: {out: 'see [1, 2]'}, assert: [{type: not-contains-json}]}
  - {metadata: {passes: true}, vars: {out: kitten}, assert: [{type: levenshtein, value: sitting, threshold: 3}]}
  - {metadata: {passes: false}, vars: {out: kitten}, assert: [{type: levenshtein, value: sitting, threshold: 2}]}
  - {metadata: {passes: false}, vars: {out: a😀}, assert: [{type: levenshtein, value: a, threshold: 1}]}
  - {metadata: {passes: false}, vars: {out: a b c}, assert: [$ref: '#/assertionTemplates/short']}
  - {metadata: {passes: true}, vars: {out: a}, assert: [{type: cost, threshold: 0}, {type: latency, threshold: 60000}]}
  - {metadata: {passes: true}, vars: {out: a}, assert: [{type: javascript, value: '0.1'}]}
  - {metadata: {passes: false}, vars: {out: a}, assert: [{type: javascript, value: '0.1', threshold: 0.2}]}
  - {metadata: {passes: false}, vars: {out: a}, assert: [{type: javascript, value: output}]}
  - {metadata: {passes: false}, vars: {out: a}, assert: [{type: not-javascript, value: JSON.parse(output).x}]}
  - {metadata: {passes: true}, vars: {out: a;}, assert: [{type: javascript, value: 'const s = output; s.endsWith(";")'}]}
  - {metadata: {passes: false}, vars: {out: a}, assert: [{type: javascript, value: "const s = 1;\ns === 1"}]}
  - {metadata: {passes: false}, vars: {out: a}, assert: [{type: javascript, value: '({pass: true})'}]}
  - {metadata: {passes: true}, vars: {out: a}, assert: [{type: javascript, value: 'context.vars.out === context.prompt'}]}
  - {metadata: {passes: true}, vars: {out: '[1]'}, assert: [{type: python, value: 'json.loads(output) == [1]'}]}
  - {metadata: {passes: true}, vars: {out: 'True'}, assert: [{type: python, value: output}]}
  - {metadata: {passes: false}, vars: {out: a}, assert: [{type: not-python, value: 1 / 0}]}
  - {metadata: {passes: true}, vars: {out: a}, assert: [{type: python, value: "if output:\n  return 2\nreturn 0\n"}]}
  - {metadata: {passes: false}, vars: {out: a}, assert: [{type: python, value: 'dict(pass_=True, score=1)'}]}
  - {metadata: {passes: true}, vars: {out: ab}, assert: [{type: python, value: 'file://length.py', config: {most: 2}}]}
  - {metadata: {passes: false}, vars: {out: ab}, assert: [{type: python, value: 'file://length.py', config: {most: 2}, threshold: 0.6}]}
  - {metadata: {passes: true}, vars: {out: a}, assert: [{type: equals, value: b, weight: 0}]}
  - {metadata: {passes: true}, vars: {out: a}, threshold: 0.75, assert: [{type: equals, value: a, weight: 3}, {type: equals, value: b}]}
  - {metadata: {passes: false}, vars: {out: a}, threshold: 0.5, assert: [{type: javascript, value: '0.4'}]}
  - {metadata: {passes: true}, vars: {out: a}, assert: [{type: assert-set, threshold: 0.5, assert: [{type: equals, value: a}, {type: equals, value: b}]}]}
  - {metadata: {passes: false}, vars: {out: a}, assert: [{type: assert-set, weight: 0, assert: [{type: equals, value: b}]}]}
  - {metadata: {passes: true}, vars: {out: a}, options: {transform: '({n: output})', prefix: <}, assert: [{type: equals, value: '{"n":"<a"}'}, {type: equals, value: <a, transform: output.n}]}
  - metadata: {passes: true}
    vars: {out: '{{ list }}|{{ map }}|{{ flag }}|{{ none }}|{{ map.items }}|{{ map | dump }}|{{ list.length }}', list: [1, 2.0], map: {items: 3}, flag: true, none: ''}
    assert: [{type: equals, value: '1,2|[object Object]|true||3|{"items":3}|2'}]
  - metadata: {passes: true}
    vars: {out: '{% if empty %}y{% endif %}{% if n == 1 %}y{% endif %}{% for x in list %}{{ x }}{% endfor %}', empty: [], n: '1', list: [1]}
    assert: [{type: equals, value: yy1}]
  - {metadata: {passes: true}, vars: {out: '{% if unknown %}y{% endif %}'}, assert: [{type: contains, value: unknown}]}
  - file://tests.csv
