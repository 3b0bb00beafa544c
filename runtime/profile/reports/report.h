#pragma once

#include <tickgraph/runtime/profile/recording/record.h>

/// A RunRecord's reports. In each of them a name from the model stays text, whatever bytes it holds.
namespace tickgraph {

enum class Grouping { Node, Op, Scope };

/// For a terminal. Each table shows its first `rows` rows, or all for 0.
std::string profile_text(const RunRecord& record, Grouping grouping, size_t rows);
/// As docs/profiling.md describes.
std::string profile_json(const RunRecord& record);
/// The timelines in the Trace Event format, which Perfetto opens.
std::string trace_json(const RunRecord& record);
/// One page that needs no other file. Throws Unsupported if Graphviz's `dot` cannot be run.
std::string profile_html(const RunRecord& record);

/// What the page's script reads: `profile_json` with the outline, the timelines and `layouts` added.
std::string page_json(const RunRecord& record, const std::vector<std::string>& layouts);

}  // namespace tickgraph
