#pragma once

#include <tickgraph/runtime/api/internal/objects.h>
#include <tickgraph/runtime/session/session.h>

namespace tickgraph::api {

/// Takes part in every run of a session, on the thread that has the session then.
class RunHook {
 public:
  virtual ~RunHook() = default;
  /// May set `timed`, `event_budget` and `observer`. `timed` arrives as the caller's options say.
  virtual void before_run(RunOptions& options) = 0;
  /// Follows each `before_run`, also if the run failed.
  virtual void after_run(Session& session, bool succeeded) = 0;
};

class Runner;

class SessionObject {
 public:
  using Handle = tg_session;
  static constexpr HandleKind kKind{4, "session"};

  SessionObject(const ModelObject& from, const tg_session_options& given);
  ~SessionObject();

  const ModelObject model;
  const EngineOptions options;
  /// The caller asked for every run to be timed.
  const bool profile;

  /// The rest is for the holder of a SessionUse, `cancel` aside.
  Session session;
  std::shared_ptr<RunHook> hook;
  const std::unique_ptr<Runner> runner;

 private:
  friend class SessionUse;
  std::atomic<bool> in_use_ = false;
};

/// One thread's turn with a session. Throws InvalidArgument if another call has it or, unless `waiting`, if
/// a run was started and not waited for.
class SessionUse {
 public:
  explicit SessionUse(tg_session* handle, bool waiting = false);
  ~SessionUse() { object_->in_use_.store(false, std::memory_order_release); }

  SessionObject& operator*() const { return *object_; }
  SessionObject* operator->() const { return &*object_; }

 private:
  HandleTable<SessionObject>::Pinned object_;
};

}  // namespace tickgraph::api
