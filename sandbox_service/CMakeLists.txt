deft_library(deft_sandbox
  SOURCES
    cache/blob_cache.cc cache/blob_transfer.cc cache/scratch.cc
    command_check.cc executor.cc
    jail/account.cc jail/jail.cc jail/policy.cc
    mounts/changes.cc mounts/layout.cc mounts/skill_mounts.cc
  LINK deft_common)

deft_executable(deft-sandbox SOURCES main.cc rpc/sandbox_service.cc LINK deft_sandbox)
