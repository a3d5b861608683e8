#include "cli/record/trace_page.h"

#include <algorithm>
#include <vector>

#include "cli/record/words.h"
#include "common/base/proto.h"
#include "common/base/text.h"

namespace deft::cli {
namespace {

constexpr std::string_view kStyle = R"css(
:root { color-scheme: light dark; --faint: #8883; --dim: #777; --bad: #d33; }
body { font: 14px/1.45 system-ui, sans-serif; margin: 2rem auto; max-width: 76rem; padding: 0 1rem; }
h1 { font-size: 1.3rem; margin: 0; }
header p { margin: .2rem 0; }
.row { display: grid; grid-template-columns: minmax(0, 1fr) 4.5rem min(24rem, 32vw); gap: .75rem;
       align-items: center; padding: .3rem 0; border-top: 1px solid var(--faint); }
summary { cursor: pointer; }
summary:hover { background: var(--faint); }
.title { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
[open] > summary .title { white-space: normal; overflow-wrap: anywhere; }
.kind { display: inline-block; width: 5.5rem; font-weight: 600; color: var(--hue); }
.time, .axis, .dim { color: var(--dim); font-variant-numeric: tabular-nums; }
.time { text-align: right; }
.axis { display: flex; justify-content: space-between; }
.track { position: relative; height: .8rem; background: var(--faint); border-radius: 2px; }
.bar { position: absolute; height: 100%; min-width: 2px; background: var(--hue); border-radius: 2px; }
details { --hue: #888; }
.model, .summary { --hue: #3b7ddd; }
.tool { --hue: #1a9a6c; }
.skills, .activation { --hue: #9460d8; }
.warning, .retry, .pause { --hue: #c98400; }
.failed { --hue: var(--bad); }
.body { margin: 0 0 .4rem 5.5rem; overflow-wrap: anywhere; }
.body p { margin: .15rem 0; white-space: pre-wrap; }
.fact { font: 12px/1.5 ui-monospace, monospace; color: var(--dim); }
.text { border-left: 3px solid var(--faint); padding-left: .6rem; }
.error { color: var(--bad); }
.children { margin-left: .5rem; padding-left: 1rem; border-left: 2px solid var(--hue); }
)css";

// Characters that would hide or reorder the text are spelled out.
std::string Escape(std::string_view text) {
  std::vector<std::string> lines;
  for (const std::string_view line : SplitLines(text)) lines.push_back(RevealInvisible(line));
  return EscapeAttribute(Join(lines, "\n"));
}

std::string Paragraph(std::string_view style, std::string_view text) {
  return text.empty() ? "" : fmt::format(R"(<p class="{}">{}</p>)", style, Escape(text));
}

std::string Section(const v1::Span& span, absl::Duration whole) {
  std::string body = Paragraph("error", span.error()) + Paragraph("text", span.text());
  for (const std::string& fact : span.facts()) body += Paragraph("fact", fact);
  std::string children;
  for (const v1::Span& child : span.children()) children += Section(child, whole);
  const auto share = [&](const auto& part) {
    return 100 * absl::FDivDuration(FromProto(part), whole);
  };
  const bool is_open =
      !span.error().empty() || !span.text().empty() || !children.empty() || span.has_receipt();
  return fmt::format(
      R"(<details class="{kind}{failed}"{open}><summary class="row">)"
      R"(<span class="title"><span class="kind">{kind}</span>{title}</span><span class="time">{length}</span>)"
      R"(<span class="track" title="at {start}"><span class="bar" style="left:{left:.2f}%;width:{width:.2f}%"></span></span>)"
      R"(</summary><div class="body">{body}</div><div class="children">{children}</div></details>)"
      "\n",
      fmt::arg("kind", span.kind()), fmt::arg("failed", span.error().empty() ? "" : " failed"),
      fmt::arg("open", is_open ? " open" : ""), fmt::arg("title", Escape(span.title())),
      fmt::arg("length", FromProto(span.duration()) == absl::ZeroDuration()
                             ? ""
                             : ShortDuration(span.duration())),
      fmt::arg("start", ShortDuration(span.start())), fmt::arg("left", share(span.start())),
      fmt::arg("width", share(span.duration())), fmt::arg("body", body),
      fmt::arg("children", children));
}

}  // namespace

std::string TracePage(const v1::Trace& trace) {
  const absl::Duration whole = std::max(FromProto(trace.duration()), absl::Milliseconds(1));
  std::string spans;
  for (const v1::Span& span : trace.spans()) spans += Section(span, whole);
  return fmt::format(
      R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{run}</title>
<style>{style}</style>
<header><h1>{run}</h1>{about}{totals}{error}</header>
<main>
<div class="row" style="border:0"><span></span><span></span><span class="axis"><span>0</span><span>{length}</span></span></div>
{spans}</main>
</html>
)",
      fmt::arg("run", Escape(trace.run_id())), fmt::arg("style", kStyle),
      fmt::arg(
          "about",
          Paragraph("dim", fmt::format("Agent {}, thread {}, {}", trace.agent(), trace.thread_id(),
                                       absl::FormatTime("%F %T UTC", FromProto(trace.start_time()),
                                                        absl::UTCTimeZone())))),
      fmt::arg("totals", Paragraph("totals", DescribeTotals(trace))),
      fmt::arg("error", Paragraph("error", trace.error())),
      fmt::arg("length", ShortDuration(trace.duration())), fmt::arg("spans", spans));
}

}  // namespace deft::cli
