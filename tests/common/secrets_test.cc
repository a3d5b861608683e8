#include "common/base/secrets.h"

#include "tests/support/testing.h"

namespace deft {
namespace {

TEST(SecretsTest, MaskingKeepsOffsetsAndSplitsNoCharacter) {
  EXPECT_EQ(MaskSecrets("curl -u ada:secret x"), "curl -u ad******** x");
  EXPECT_EQ(MaskSecrets("curl -u 张:secret x"), "curl -u ********** x");
}

}  // namespace
}  // namespace deft
