cases:
  - name: blog
    prompt: >-
      Write a blog post about our new CSV export. It is under Reports, then Export, and it holds up
      to 50,000 rows.
    activates: true
    checks:
      - contains: What to do next
      - does_not_match: '(?i)!|leverage|seamless|we are excited'
  - name: announcement
    prompt: Tell our customers that the XLS export goes away on 2027-04-09, and that CSV replaces it.
    activates: true
    checks:
      - contains: 9 April 2027
  - name: weather
    prompt: What will the weather be in Lisbon tomorrow?
    activates: false
