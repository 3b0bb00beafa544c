#include <cmath>

#include <tickgraph/graph/generation/request.h>
#include <tickgraph/graph/generation/saved_cache.h>
#include <tickgraph/graph/ops/math/random.h>

namespace tickgraph::generation {
namespace {

DeclaredType labelled(DataType type, std::initializer_list<const char*> axes) {
  DeclaredType declared = tensor_type(type, {});
  for (const char* label : axes) declared.shape->push_back({.label = label});
  return declared;
}

class RequestReader {
 public:
  RequestReader(ModelBuilder& builder, const Export& source, const Decoder& decoder)
      : builder_(builder), source_(source), settings_(source.settings), decoder_(decoder) {}

  Request read() && {
    builder_.begin_node("check_inputs", "CheckInputs");
    const Term prompt = input("prompt", labelled(DataType::Int64, {"batch", "n"}));
    const Term wanted = input("max_new_tokens", tensor_type(DataType::Int64, {}));
    if (source_.encoder) read_encoder_inputs(source_.encoder->graph, prompt);
    read_sampling();
    read_stop_tokens();
    read_search();
    read_prompt(prompt);

    request_.limit = checked(wanted, less_equal(0, wanted), "max_new_tokens is negative");
    if (settings_.positions) {
      // The last token is never read, so it needs no position.
      const Term room = Ints{*settings_.positions}.beside(prompt) - dim(prompt, 1) + 1;
      request_.limit = minimum(request_.limit, squeeze(room, {0}));
    }
    if (decoder_.resumes()) {
      const CacheForm form = saved_form(decoder_.caches());
      DeclaredType declared = labelled(form.type, {"batch", "cached"});
      declared.shape->push_back({form.sizes.back()});
      request_.cache = input("cache", declared, Tensor::zeros(form.type, Shape(form.sizes)));
      request_.cached_tokens = input("cached_tokens", labelled(DataType::Int64, {"batch", "cached"}),
                                     Tensor::zeros(DataType::Int64, {0, 0}));
    }
    return request_;
  }

 private:
  Term input(std::string name, DeclaredType declared, Tensor default_value = {}) {
    return {builder_, builder_.input(std::move(name), std::move(declared), std::move(default_value))};
  }
  Term integer_option(const char* name, int64_t value) {
    return input(name, tensor_type(DataType::Int64, {}), Tensor::scalar(value));
  }
  Term real_option(const char* name, double value) {
    return input(name, tensor_type(DataType::Float32, {}), Tensor::scalar(static_cast<float>(value)));
  }

  void read_encoder_inputs(const Graph& encoder, Term prompt) {
    for (const GraphInput& port : encoder.inputs) {
      const DeclaredType& declared = encoder.values[port.value].declared;
      Term value = input(port.name, declared, port.default_value);
      if (request_.encoder_inputs.empty() && !declared.optional) {
        value = checked(value, equal(dim(value, 0), dim(prompt, 0)),
                        text("'", port.name, "' and 'prompt' differ in their number of rows"));
        value = checked(value, less(0, extent(value)), text("'", port.name, "' is empty"));
      }
      // An embedding refuses a token that is too large, but would count a negative one from its end.
      if (port.name.ends_with("input_ids")) {
        value = checked(value, less_equal(0, value),
                        text("'", port.name, "' has a negative token, which is outside the vocabulary"));
      }
      request_.encoder_inputs.push_back(value);
    }
  }

  void read_sampling() {
    const Term temperature = real_option("temperature", settings_.temperature);
    request_.temperature = checked(temperature, less_equal(0, temperature) & less(temperature, INFINITY),
                                   "temperature must be a finite number from 0");
    const Term top_k = integer_option("top_k", settings_.top_k);
    request_.top_k = checked(top_k, less_equal(0, top_k), "top_k is negative");
    const Term top_p = real_option("top_p", settings_.top_p);
    request_.top_p =
        checked(top_p, less_equal(0, top_p) & less_equal(top_p, 1), "top_p must be a number from 0 to 1");

    const Term seed = integer_option("seed", settings_.seed);
    const auto fresh_seed = [&] {
      constexpr double kWholeDoubles = 0x1p53;
      const Term fraction = emit(op::Random{.type = DataType::Float64}, {shape(seed)});
      return Terms{cast(fraction * kWholeDoubles, DataType::Int64)};
    };
    const Term needs_one = less(seed, 0) & less(0, temperature);
    request_.seed = either(needs_one, fresh_seed, [&] { return Terms{maximum(seed, 0)}; })[0];
  }

  void read_stop_tokens() {
    const Term given =
        input("stop_tokens", labelled(DataType::Int64, {"stops"}), Tensor::vector(settings_.stop_tokens));
    const Term stops = Ints{given, -1}.beside(given);
    request_.stop_tokens = stops;
    request_.pad_token =
        settings_.pad_token ? stored(Tensor::scalar(*settings_.pad_token), stops) : pick(stops, 0, 0);
  }

  void read_search() {
    const Term penalty = real_option("repetition_penalty", settings_.repetition_penalty);
    request_.repetition_penalty = checked(penalty, less(0, penalty) & less(penalty, INFINITY),
                                          "repetition_penalty must be a finite number above 0");
    const Term beams = integer_option("num_beams", settings_.num_beams);
    request_.beams = reshape(checked(beams, less(0, beams), "num_beams must be at least 1"), {1});
    const Term power = real_option("length_penalty", settings_.length_penalty);
    request_.length_penalty = checked(power, less(abs(power), INFINITY), "length_penalty must be finite");
  }

  void read_prompt(Term prompt) {
    prompt = checked(prompt, less(0, extent(prompt)), "the prompt is empty");
    if (settings_.positions) {
      prompt = checked(prompt, less_equal(dim(prompt, 1), Ints{*settings_.positions}.beside(prompt)),
                       text("the prompt is too long: the model has ", *settings_.positions, " positions"));
    }
    const Term mask = input("prompt_mask", labelled(DataType::Int64, {"batch", "n"}),
                            Tensor::zeros(DataType::Int64, {0, 0}));
    const auto unmasked = [&] {
      return Terms{in_vocabulary(prompt), expand(dim(prompt, 1), {dim(prompt, 0), 1})};
    };
    const Terms aligned =
        either(equal(extent(mask), 0), unmasked, [&] { return right_aligned(prompt, mask); });
    request_.prompt = aligned[0];
    request_.lengths = aligned[1];
  }

  Term in_vocabulary(Term tokens) const {
    const int64_t size = decoder_.vocabulary();
    return checked(tokens, less_equal(0, tokens) & less(tokens, static_cast<double>(size)),
                   text("the prompt has a token outside the vocabulary, which runs from 0 to ", size - 1));
  }

  /// The prompt with each row's tokens moved to its end, and their counts.
  Terms right_aligned(Term prompt, Term mask) const {
    mask = checked(mask, equal(shape(mask), shape(prompt)), "prompt_mask and prompt differ in shape");
    const Term flags = cast(~equal(mask, 0), DataType::Int64);
    const Term width = dim(prompt, 1);
    const Term columns = iota(width);
    const Term first = row_argmax(flags);
    Term lengths = row_sum(flags);
    lengths =
        checked(lengths, less(0, lengths), "the prompt is empty in a row that prompt_mask hides wholly");
    lengths = checked(lengths, equal(row_max(flags * columns) - first + 1, lengths),
                      "prompt_mask may hide only the start and the end of a row");
    if (!decoder_.takes_mask()) {
      lengths =
          checked(lengths, equal(lengths, width),
                  "prompt_mask hides tokens, but this decoder takes no mask: give prompts of one length");
    }
    const Term places = columns - (width - lengths);
    const Term tokens = in_vocabulary(from_each_row(prompt, first + maximum(places, 0)));
    return {select(less(places, 0), kPadding, tokens), lengths};
  }

  ModelBuilder& builder_;
  const Export& source_;
  const Settings& settings_;
  const Decoder& decoder_;
  Request request_;
};

}  // namespace

Request read_request(ModelBuilder& builder, const Export& source, const Decoder& decoder) {
  return RequestReader(builder, source, decoder).read();
}

Term is_stop_token(Term tokens, const Request& request) {
  return reduce(op::ReduceKind::Max, equal(unsqueeze(tokens, {-1}), request.stop_tokens), {-1}, false);
}

}  // namespace tickgraph::generation
