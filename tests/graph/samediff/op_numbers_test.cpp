// The reader's tables against the description of the format that comes with the real files.

#include <sstream>

#include <tickgraph/graph/samediff/lowerings/lowerings.h>
#include <tickgraph/tests/graph/support/graph_support.h>

namespace tickgraph::test {
namespace {

/// The entries of a cell such as "0 Abs, 1 Sign".
std::vector<std::pair<int, std::string>> numbered(const std::string& cell) {
  std::vector<std::pair<int, std::string>> entries;
  std::istringstream words(cell);
  int number = 0;
  for (std::string name; words >> number >> name;)
    entries.emplace_back(number, name.substr(0, name.find(',')));
  return entries;
}

/// We give one name to what the families spell differently.
std::string our_name(std::string name) {
  for (const std::string_view affix : {"Pairwise", "Pws", "Transform", "Bool", "SummaryStats"}) {
    if (const size_t at = name.find(affix); at != std::string::npos) name.erase(at, affix.size());
  }
  if (name.starts_with("LogPoison")) name.insert(name.find("son"), "s");
  if (name == "ProbablisticMerge") return "ProbabilisticMerge";
  return name == "Copy2" ? "Copy" : name == "Sqr" ? "Square" : name;
}

}  // namespace

TEST_CASE("Every numbered op of the format is known and lowered") {
  std::istringstream description(read_file(shared_data("samediff") / "FORMAT.md"));
  int table = 0;
  size_t count = 0;
  bool in_table = false;
  for (std::string line; std::getline(description, line);) {
    const bool starts_table = line.starts_with("| opType | opNum");
    table += starts_table ? 1 : 0;
    in_table = starts_table || (in_table && !line.empty());
    if (!in_table) continue;
    for (const auto& [type, family] : numbered(line.substr(1))) {
      for (const auto& [number, name] : numbered(line.substr(line.find('|', 1) + 1))) {
        INFO(family << ' ' << number << ' ' << name);
        const samediff::OpName op = samediff::identify_op(table == 2, type, number, "");
        CHECK(op.name == our_name(name));
        CHECK(samediff::find_lowering(op) != nullptr);
        ++count;
      }
    }
  }
  CHECK(count > 450);
}

TEST_CASE("Custom ops are found by their hash, and legacy ops by their name if the number disagrees") {
  CHECK(samediff::op_hash("add") == -5176033361941572836);
  CHECK(samediff::identify_op(false, 21, 7325441780195652299, "other").name == "conv2d");
  CHECK(samediff::identify_op(false, 21, 0, "mmul").name == "matmul");
  CHECK(samediff::identify_op(false, 15, 5, "lte").name == "LessThanOrEqual");
  CHECK(samediff::identify_op(false, 3, 2, "old_logsoftmax").name == "LogSoftMax");
}

}  // namespace tickgraph::test
