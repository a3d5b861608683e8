# A whole configuration for `deft dev --config examples/deft.yaml`.
models:
  main:
    provider: openai
    base_url: http://127.0.0.1:8080/v1
    model: some-model
agents:
  default:
    model: main
    skills: ["registry:system", "registry:team"]
    memory: [/memories/AGENTS.md]
