#include "common/config/config_writer.h"

#include <vector>

#include <yaml-cpp/emitter.h>

#include "common/base/proto.h"
#include "common/config/config_file.h"

namespace deft {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

void Emit(const Message& message, YAML::Emitter& out);

// `index` is -1 for a field that is not repeated.
void EmitValue(const Message& message, const FieldDescriptor& field, int index,
               YAML::Emitter& out) {
  const auto& reflection = *message.GetReflection();
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      Emit(index < 0 ? reflection.GetMessage(message, &field)
                     : reflection.GetRepeatedMessage(message, &field, index),
           out);
      break;
    case FieldDescriptor::CPPTYPE_STRING:
      out << YAML::DoubleQuoted
          << (index < 0 ? reflection.GetString(message, &field)
                        : reflection.GetRepeatedString(message, &field, index));
      break;
    case FieldDescriptor::CPPTYPE_BOOL:
      out << reflection.GetBool(message, &field);
      break;
    case FieldDescriptor::CPPTYPE_UINT32:
      out << reflection.GetUInt32(message, &field);
      break;
    case FieldDescriptor::CPPTYPE_UINT64:
      out << reflection.GetUInt64(message, &field);
      break;
    case FieldDescriptor::CPPTYPE_DOUBLE:
      out << reflection.GetDouble(message, &field);
      break;
    default:
      out << ConfigName(*(index < 0 ? reflection.GetEnum(message, &field)
                                    : reflection.GetRepeatedEnum(message, &field, index)));
  }
}

void Emit(const Message& message, YAML::Emitter& out) {
  if (const auto* duration = dynamic_cast<const google::protobuf::Duration*>(&message)) {
    out << absl::FormatDuration(FromProto(*duration));
    return;
  }
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  out << YAML::BeginMap;
  for (const FieldDescriptor* field : fields) {
    out << field->name();
    if (!field->is_repeated()) {
      EmitValue(message, *field, -1, out);
      continue;
    }
    out << (field->is_map() ? YAML::BeginMap : YAML::BeginSeq);
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      if (!field->is_map()) {
        EmitValue(message, *field, i, out);
        continue;
      }
      const Message& entry = reflection.GetRepeatedMessage(message, field, i);
      EmitValue(entry, *field->message_type()->map_key(), -1, out);
      EmitValue(entry, *field->message_type()->map_value(), -1, out);
    }
    out << (field->is_map() ? YAML::EndMap : YAML::EndSeq);
  }
  out << YAML::EndMap;
}

}  // namespace

std::string ToYaml(const Message& config) {
  YAML::Emitter out;
  Emit(config, out);
  return fmt::format("{}\n", out.c_str());
}

}  // namespace deft
