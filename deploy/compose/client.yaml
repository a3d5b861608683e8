# How the `deft` command reaches the services under Compose.
agent: {address: "agent:7410", tls_ca_file: ../private/tls/ca.crt}
registry: {address: "registry:7411", tls_ca_file: ../private/tls/ca.crt}
trust:
  registry_key_files: [../public/registry.pub]
  sandbox_key_files: [../public/sandbox.pub]
