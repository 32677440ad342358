name: shop
agent: {module: shop, class: SupportAgent, method: reply}
fixer: {sandbox: false}  # This agent only computes, so its edits can run anywhere with no set-up.
cases:
  - id: refund-recent
    tags: [refunds]
    input: I want my money back for order 7
    expect: {contains: refunded $40}
  - id: refund-on-last-day
    tags: [refunds]
    input: Please refund order 8
    expect: {contains: refunded $120}
  - id: refund-too-late
    tags: [refunds]
    input: Please refund order 9
    expect: {contains: too old, not_contains: refunded}
  - id: track-order
    tags: [orders]
    input: Where is order 10?
    expect: {equals: Order 10 is on its way.}
  - id: unknown-order
    tags: [orders]
    input: Where is order 99?
    expect: {contains: cannot find}
  - id: shipping-free
    tags: [shipping]
    input: What is shipping on a $50 basket?
    expect: {contains: free}
  - id: shipping-paid
    tags: [shipping]
    input: What is shipping on a $49 basket?
    expect: {matches: 'costs \$\d+'}
