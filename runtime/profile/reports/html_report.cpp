#include <tickgraph/runtime/profile/reports/layout.h>
#include <tickgraph/runtime/profile/reports/report.h>

namespace tickgraph {

std::string profile_html(const RunRecord& record) {
  // CMake puts the files of page/ together, with this mark where the data goes.
  constexpr std::string_view kMark = "{{profile}}";
  const std::string_view page =
#include <profile_page.inc>
      ;
  const size_t mark = page.find(kMark);
  std::string html(page.substr(0, mark));
  // Only a `<` can end a script element, and JSON has it only inside strings.
  for (const char letter :
       page_json(record, {lay_out(record, Drawing::AsRun), lay_out(record, Drawing::AllNodes)}))
    html += letter == '<' ? "\\u003c" : std::string(1, letter);
  return html.append(page.substr(mark + kMark.size()));
}

}  // namespace tickgraph
