#pragma once

#include <map>

#include <tickgraph/graph/generation/folder.h>
#include <tickgraph/graph/generation/notation.h>

namespace tickgraph::generation {

/// A decoder's input that grows by a position for each token. Its first axis is the batch.
struct CacheForm {
  std::string name;
  DataType type = DataType::Undefined;
  /// With 0 for the batch and the length.
  std::vector<int64_t> sizes;
  int64_t length_axis = 0;
};

/// The decoder's inputs that stay the same on every step, such as the encoder's results, by name.
using Context = std::map<std::string, Term>;

struct StepInputs {
  /// Int64 [rows, fresh], as are their positions in their sequences.
  Term tokens;
  Term positions;
  /// Bool [rows, cached + fresh]: which tokens are no padding.
  Term mask;
  Terms caches;
};

/// Calls an export's graphs, once it has worked out from their ports what each input is for. Throws, naming
/// the file and the port, if it cannot.
class Decoder {
 public:
  Decoder(ModelBuilder& builder, const Export& source);

  int64_t vocabulary() const { return vocabulary_; }
  const std::vector<CacheForm>& caches() const { return caches_; }
  /// Whether the rows of a batch may differ in length.
  bool takes_mask() const;
  /// Whether it writes each row's tokens at that row's own length, so that padding must come after them.
  /// Otherwise it appends to all rows alike, and masks the padding wherever that is.
  bool packs_rows() const { return packs_rows_; }
  /// Whether a prompt may be read on top of the caches of an earlier run.
  bool resumes() const;

  Terms empty_caches(Term rows) const;
  /// Calls the encoder, if there is one, on a value for each of its inputs.
  Context encode(const Terms& inputs) const;
  /// Gives the caches, and adds those of cross-attention to the context.
  Terms read_prompt(const StepInputs& inputs, Context& context) const;
  /// Reads one token a row. Gives the Float32 logits [rows, vocabulary], and then the caches.
  Terms step(const StepInputs& inputs, const Context& context) const;

 private:
  /// The call's outputs, by name.
  Context call(const char* name, const Part& part, const StepInputs& inputs, const Context& context,
               bool is_first) const;
  /// None for an input that keeps its default.
  Term argument(const Part& part, const GraphInput& input, const StepInputs& inputs, const Context& context,
                bool is_first) const;
  Terms caches_among(const Context& outputs, const Part& part) const;

  ModelBuilder& builder_;
  const Export& source_;
  std::vector<CacheForm> caches_;
  int64_t vocabulary_ = 0;
  bool packs_rows_ = false;
};

}  // namespace tickgraph::generation
