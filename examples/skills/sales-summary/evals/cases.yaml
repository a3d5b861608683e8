cases:
  - name: totals
    prompt: How did we do, going by /workspace/sales.csv?
    activates: true
    files: {sales.csv: evals/sales.csv}
    checks:
      - contains: "1250.50"
      - contains: "830.25"
      - contains: "420.25"
  - name: bad-figure
    prompt: Summarise the sales in /workspace/sales.csv
    activates: true
    files: {sales.csv: evals/bad-figure.csv}
    checks:
      - contains: tbc
      - lacks: "700.50"
  - name: pitch
    prompt: Give me three tips for a first sales call.
    activates: false
