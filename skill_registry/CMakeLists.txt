deft_library(deft_registry
  SOURCES registry.cc release/index_signer.cc release/versioning.cc store/skill_store.cc
  LINK deft_common)

deft_executable(deft-registry SOURCES main.cc rpc/registry_service.cc LINK deft_registry)
