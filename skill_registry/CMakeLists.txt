deft_library(deft_registry
  SOURCES
    names.cc
    access/namespaces.cc access/policy.cc
    admin/backup.cc admin/integrity.cc admin/restore.cc admin/rotation.cc
    calls/catalog.cc calls/finder.cc calls/releases.cc calls/submissions.cc
    gate/advice.cc gate/gate.cc gate/overlap.cc gate/packages.cc gate/sandboxed_checks.cc
    gate/sarif.cc gate/sbom.cc gate/scan.cc gate/scan_rules.cc
    hosting/mcp_endpoint.cc hosting/mcp_skills.cc hosting/shelf.cc hosting/sites.cc
    hosting/well_known.cc hosting/yaml_to_json.cc
    lifecycle/blockers.cc lifecycle/index_signer.cc lifecycle/transitions.cc lifecycle/versioning.cc
    store/namespace.cc store/skill_store.cc
  LINK deft_common LibArchive::LibArchive OpenSSL::SSL PkgConfig::httplib tomlplusplus::tomlplusplus)

deft_executable(deft-registry SOURCES main.cc rpc/registry_service.cc LINK deft_registry)
