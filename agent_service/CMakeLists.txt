deft_library(deft_agent
  SOURCES
    assembly.cc
    files/caller_files.cc files/file_tree.cc files/glob.cc files/volume_mount.cc
    loop/conversation.cc loop/feed.cc loop/loop.cc loop/run.cc loop/runner.cc loop/watch.cc
    middleware/memory_middleware.cc
    middleware/skills/catalog.cc middleware/skills/disclosure.cc middleware/skills/folder_source.cc
    middleware/skills/library.cc middleware/skills/registry_source.cc
    middleware/skills/registry_view.cc middleware/skills/skills_middleware.cc
    middleware/skills/skills_mount.cc middleware/skills/source.cc
    models/event_stream.cc models/http_client.cc models/http_transfer.cc models/openai_model.cc
    models/openai_reply.cc models/openai_request.cc models/retry.cc
    store/rocks_files.cc store/rocks_store.cc
    tools/execute.cc tools/file_tool.cc tools/parameters.cc tools/read_file.cc
    tools/search_tools.cc tools/write_tools.cc
  LINK deft_common CURL::libcurl)

deft_executable(deft-agent SOURCES main.cc rpc/agent_service.cc LINK deft_agent)
