deft_library(deft_registry
  SOURCES
    catalog.cc finder.cc namespaces.cc policy.cc releases.cc submissions.cc
    admin/backup.cc admin/integrity.cc admin/rotation.cc
    gate/advice.cc gate/gate.cc gate/overlap.cc gate/sandboxed_checks.cc gate/sarif.cc gate/sbom.cc
    gate/scan.cc gate/scan_rules.cc
    hosting/mcp_endpoint.cc hosting/mcp_skills.cc hosting/shelf.cc hosting/sites.cc
    hosting/well_known.cc hosting/yaml_to_json.cc
    release/blockers.cc release/index_signer.cc release/transitions.cc release/versioning.cc
    store/namespace.cc store/skill_store.cc
  LINK deft_common LibArchive::LibArchive OpenSSL::SSL PkgConfig::httplib tomlplusplus::tomlplusplus)

deft_executable(deft-registry SOURCES main.cc rpc/registry_service.cc LINK deft_registry)
