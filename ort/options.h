#pragma once

#include <atomic>
#include <map>

#include "entry.h"

struct OrtThreadingOptions {
  /// 0 for all.
  int threads = 0;
};

struct OrtEnv {
  OrtThreadingOptions threading;
};

struct OrtSessionOptions {
  /// Its `threads` is 0 for all.
  tickgraph::SessionOptions session{.threads = 0};
  bool uses_threads_of_environment = false;
  std::string profile_prefix;
  /// Where a copy of the model is to be saved, if anywhere.
  std::string optimized_model_path;
  std::map<std::string, std::string> entries;
  /// What to report for the dynamic axes with these labels.
  std::map<std::string, int64_t> sizes;
};

struct OrtRunOptions {
  std::atomic<bool> terminate = false;
  int log_verbosity = 0;
  int log_severity = -1;
  std::string tag;
  std::map<std::string, std::string> entries;
};
