#pragma once

#include <string>
#include <string_view>

#include "deft/v1/events.pb.h"

namespace deft::agent {

// A user message, an assistant message or a tool result as an element of a transcript, for a model
// to read. No text can close its element. Empty for any other event.
std::string Transcribe(const v1::Event& message);

// What the user or the main agent said in `event`, if anything.
const std::string& SpeechIn(const v1::Event& event);
std::string TranscribeSpeech(const v1::Event& event);

// A skill's instructions as a message of their own.
std::string SkillElement(const v1::LoadedSkill& skill, bool is_pinned,
                         std::string_view instructions);

}  // namespace deft::agent
