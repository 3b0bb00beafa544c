#include <algorithm>

#include <tickgraph/graph/generation/decoder.h>
#include <tickgraph/graph/ops/movement/cache_update.h>

namespace tickgraph::generation {
namespace {

constexpr std::string_view kPast = "past_key_values";
constexpr int64_t kLargestVocabulary = 1 << 24;

bool is_cross_cache(std::string_view name) {
  return name.starts_with(kPast) && name.find(".encoder.") != std::string_view::npos;
}

std::string present_of(std::string_view past) { return text("present", past.substr(kPast.size())); }

bool has_input(const Part& part, std::string_view name) {
  return std::ranges::count(part.graph.inputs, name, &GraphInput::name) > 0;
}

[[noreturn]] void refuse_input(const Part& part, const GraphInput& input, std::string_view reason) {
  fail(ErrorCode::Unsupported, "the input '", input.name, "' of ", part.file, ", which is ",
       part.graph.values[input.value].declared, ", is not understood: ", reason);
}

Term output_named(const Context& outputs, const std::string& name, const Part& part) {
  const auto found = outputs.find(name);
  if (found == outputs.end()) fail(ErrorCode::Unsupported, part.file, " has no output '", name, "'");
  return found->second;
}

CacheForm cache_form(const Part& part, const GraphInput& input, const Settings& settings) {
  const DeclaredType& declared = part.graph.values[input.value].declared;
  CacheForm form{input.name, declared.type};
  for (const DeclaredDim& size : declared.shape.value_or(std::vector<DeclaredDim>{}))
    form.sizes.push_back(size.size);
  std::vector<int64_t>& sizes = form.sizes;
  if (!sizes.empty()) sizes.front() = 0;
  if (sizes.size() == 4 && sizes[2] == kDynamicSize) {
    if (sizes[1] == kDynamicSize) sizes[1] = settings.cache_heads.value_or(kDynamicSize);
    if (sizes[3] == kDynamicSize) sizes[3] = settings.head_size.value_or(kDynamicSize);
  }
  const auto is_open = [](int64_t size) { return size < 0; };
  if (std::ranges::count_if(sizes, is_open) != 1 || !is_float(declared.type))
    refuse_input(part, input, "a cache holds floats, and has one dynamic axis besides the batch");
  form.length_axis = std::ranges::find_if(sizes, is_open) - sizes.begin();
  sizes[form.length_axis] = 0;
  return form;
}

Term empty_cache(const CacheForm& form, Term rows) {
  const Term zero = stored(Tensor::zeros(form.type, {}), rows);
  return expand(zero, {rows, Ints({form.sizes.begin() + 1, form.sizes.end()}).beside(rows)});
}

int64_t vocabulary_of(const Part& part, const Settings& settings) {
  const auto logits = std::ranges::find(part.graph.outputs, "logits", &GraphOutput::name);
  if (logits == part.graph.outputs.end())
    fail(ErrorCode::Unsupported, part.file, " has no output 'logits': export it for text generation");
  const auto& shape = part.graph.values[logits->value].declared.shape;
  const int64_t declared = shape && !shape->empty() ? shape->back().size : kDynamicSize;
  const int64_t size = declared != kDynamicSize ? declared : settings.vocabulary.value_or(0);
  if (size < 1 || size > kLargestVocabulary) {
    fail(ErrorCode::Unsupported, "neither 'logits' in ", part.file,
         " nor the option 'vocab_size' gives a vocabulary of 1 to ", kLargestVocabulary, " tokens");
  }
  return size;
}

}  // namespace

Decoder::Decoder(ModelBuilder& builder, const Export& source)
    : builder_(builder), source_(source), vocabulary_(vocabulary_of(source.decoder, source.settings)) {
  const Part& part = source.decoder;
  for (const GraphInput& input : part.graph.inputs) {
    if (input.name.starts_with(kPast) && !is_cross_cache(input.name))
      caches_.push_back(cache_form(part, input, source.settings));
  }
  if (caches_.empty()) {
    fail(ErrorCode::Unsupported, part.file, " has no input whose name starts with '", kPast,
         "': export it with a cache, as the tasks that end in -with-past do");
  }
  packs_rows_ = std::ranges::any_of(part.graph.nodes, [](const Node& node) {
    return node.op.is<op::CacheUpdate>() && node.inputs.size() > op::CacheUpdate::kLength;
  });
}

bool Decoder::takes_mask() const {
  return has_input(source_.decoder, "attention_mask") || has_input(source_.decoder, "decoder_attention_mask");
}

bool Decoder::resumes() const {
  // A graph that was traced apart from the one for prompts may take just one token.
  return !source_.encoder && !source_.first_decoder && !has_input(source_.decoder, "use_cache_branch");
}

Terms Decoder::empty_caches(Term rows) const {
  Terms caches;
  for (const CacheForm& form : caches_) caches.push_back(empty_cache(form, rows));
  return caches;
}

Context Decoder::encode(const Terms& inputs) const {
  if (!source_.encoder) return {};
  const Graph& encoder = source_.encoder->graph;
  const Terms outputs = to_terms(builder_, builder_.call("encoder", encoder, to_ids(inputs)));
  Context context;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = encoder.outputs[i].name;
    constexpr std::string_view kPresent = "present";
    context[name.starts_with(kPresent) ? text(kPast, name.substr(kPresent.size())) : name] = outputs[i];
  }
  if (const auto states = context.find("last_hidden_state"); states != context.end())
    context.emplace("encoder_hidden_states", states->second);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = encoder.inputs[i].name;
    if (inputs[i]) context.emplace(name.starts_with("encoder_") ? name : "encoder_" + name, inputs[i]);
  }
  return context;
}

Terms Decoder::read_prompt(const StepInputs& inputs, Context& context) const {
  const Part& part = source_.first_decoder ? *source_.first_decoder : source_.decoder;
  const Context outputs = call("read_prompt", part, inputs, context, true);
  for (const GraphInput& input : source_.decoder.graph.inputs) {
    if (is_cross_cache(input.name) && !context.contains(input.name))
      context[input.name] = output_named(outputs, present_of(input.name), part);
  }
  std::erase_if(context, [&](const auto& entry) { return !has_input(source_.decoder, entry.first); });
  return caches_among(outputs, part);
}

Terms Decoder::step(const StepInputs& inputs, const Context& context) const {
  const Context outputs = call("decoder", source_.decoder, inputs, context, false);
  Terms results = caches_among(outputs, source_.decoder);
  const Term logits = reshape(outputs.at("logits"), {dim(inputs.tokens, 0), vocabulary_});
  results.insert(results.begin(), cast(logits, DataType::Float32));
  return results;
}

Context Decoder::call(const char* name, const Part& part, const StepInputs& inputs, const Context& context,
                      bool is_first) const {
  Terms arguments;
  for (const GraphInput& input : part.graph.inputs) {
    const Term value = argument(part, input, inputs, context, is_first);
    const DataType type = part.graph.values[input.value].declared.type;
    const bool is_as_declared = input.name.starts_with(kPast) || type == DataType::Undefined;
    arguments.push_back(!value || is_as_declared ? value : cast(value, type));
  }
  const Terms results = to_terms(builder_, builder_.call(name, part.graph, to_ids(arguments)));
  Context outputs;
  for (size_t i = 0; i < results.size(); ++i) outputs[part.graph.outputs[i].name] = results[i];
  return outputs;
}

Term Decoder::argument(const Part& part, const GraphInput& input, const StepInputs& inputs,
                       const Context& context, bool is_first) const {
  const std::string& name = input.name;
  const Term tokens = inputs.tokens;
  if (name == "input_ids" || name == "decoder_input_ids") return tokens;
  if (name == "attention_mask" || name == "decoder_attention_mask") return inputs.mask;
  if (name == "position_ids") return inputs.positions;
  if (name == "cache_position") return iota(dim(tokens, 1)) + (dim(inputs.mask, 1) - dim(tokens, 1));
  if (name == "use_cache_branch") return filled(!is_first, {1}, tokens);
  if (name == "num_logits_to_keep") return stored(Tensor::scalar<int64_t>(1), tokens);
  if (const auto cache = std::ranges::find(caches_, name, &CacheForm::name); cache != caches_.end())
    return inputs.caches[cache - caches_.begin()];
  if (const auto known = context.find(name); known != context.end()) return known->second;
  if (is_cross_cache(name) && has_input(part, "use_cache_branch"))
    return empty_cache(cache_form(part, input, source_.settings), dim(tokens, 0));
  if (input.default_value.defined() || part.graph.values[input.value].declared.optional) return {};
  refuse_input(part, input, "it is neither tokens, a mask, positions, a cache nor a result of the encoder");
}

Terms Decoder::caches_among(const Context& outputs, const Part& part) const {
  Terms caches;
  for (const CacheForm& form : caches_) caches.push_back(output_named(outputs, present_of(form.name), part));
  return caches;
}

}  // namespace tickgraph::generation
