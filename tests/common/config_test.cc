#include <google/protobuf/util/message_differencer.h>

#include "common/base/proto.h"
#include "common/config/config_file.h"
#include "common/config/config_writer.h"
#include "deft/v1/config.pb.h"
#include "tests/support/testing.h"

namespace deft {
namespace {

TEST(ConfigTest, ReadsEveryKindOfValueAndWritesItBack) {
  const TemporaryFolder folder;
  v1::Config config;
  ASSERT_THAT(
      LoadConfigFile(
          folder.Write(
              "a/deft.yaml",
              "\xEF\xBB\xBFmodels:\r\n"
              "  main: {provider: openai, model: 1.10, max_retries: 0, idle_timeout: 1.5s}\r\n"
              "agents:\r\n"
              "  default:\r\n"
              "    instructions: |\r\n      Say \"账\": #1\r\n      null\r\n"
              "    skills: [registry:team, {source: dir:x, allow_unsigned: true}]\r\n"
              "    memory:\r\n"
              "trust: {registry_key_files: [../k.pub, /k.pub]}"),
          config),
      IsOk());

  const v1::ModelConfig& model = config.models().at("main");
  EXPECT_EQ(model.provider(), v1::PROVIDER_OPENAI);
  EXPECT_EQ(model.model(), "1.10");
  EXPECT_TRUE(model.has_max_retries());
  EXPECT_EQ(FromProto(model.idle_timeout()), absl::Milliseconds(1500));
  const v1::AgentConfig& agent = config.agents().at("default");
  EXPECT_EQ(agent.instructions(), "Say \"账\": #1\nnull\n");
  EXPECT_EQ(agent.skills(0).source(), "registry:team");
  EXPECT_TRUE(agent.skills(1).allow_unsigned());
  EXPECT_THAT(config.trust().registry_key_files(),
              testing::ElementsAre((folder.path() / "k.pub").string(), "/k.pub"));

  v1::Config again;
  ASSERT_THAT(LoadConfigFile(folder.Write("again.yaml", ToYaml(config)), again), IsOk());
  EXPECT_TRUE(google::protobuf::util::MessageDifferencer::Equals(config, again)) << ToYaml(again);
}

TEST(ConfigTest, AnErrorGivesItsLineAndKey) {
  constexpr struct {
    std::string_view yaml;
    std::string_view error;
  } kCases[] = {
      {"\nmodel: {}",
       ":2: unknown key \"model\" in the configuration; the keys are models, agents"},
      {"models:\n  m:\n    provider: gemini",
       ":3: provider must be openai, anthropic or openai_responses, not \"gemini\""},
      {"models:\n  m:\n    max_tokens: -1", ":3: max_tokens must be a whole number"},
      {"models:\n  m:\n    idle_timeout: 30", ":3: idle_timeout must be a time with a unit"},
      {"models:\n  m:\n    temperature: nan", ":3: temperature must be a number"},
      {"models:\n  m: gpt", ":2: models.m must hold keys and values"},
      {"models: [m]", ":1: models must hold named entries"},
      {"agents:\n  a:\n    skills: registry:team", ":3: skills must be a list"},
      {"agents:\n  a:\n    model: [m]", ":3: model must be text"},
      {"sandbox:\n  allow_unsigned: maybe", ":2: allow_unsigned must be true or false"},
      {"registry:\n  default_policy: {readers: []}", ":2: readers is empty: write [nobody]"},
      {"registry:\n  default_policy:\n    approvers:", ":3: approvers is empty"},
      {"agents: {}\nagents: {}", ":2: this key is given twice"},
      {"agents:\n  a: {model: m\n", "not valid YAML"},
      {"agents: {}\n---\nmodels: {}", ":2: not valid YAML"},
      {"# caf\xe9", "is not UTF-8"},
      {"# Nothing.", "is empty"},
      {"models:\n\tm:\n\t\tmodel: x\n  n: y", "line 2 is indented with a tab"},
      {"models:\u00A0{}\nagents: {}", "line 1 has a no-break space"},
  };
  const TemporaryFolder folder;
  for (const auto& [yaml, error] : kCases) {
    v1::Config config;
    EXPECT_THAT(LoadConfigFile(folder.Write("deft.yaml", yaml), config),
                FailsWith(StatusCode::kInvalidArgument, error))
        << yaml;
  }
}

}  // namespace
}  // namespace deft
