#include "broker/gateway/xmlblaster/queue_reads.hpp"

#include "broker/gateway/xmlblaster/inbox.hpp"
#include "broker/gateway/xmlblaster/markup.hpp"

namespace blaster::xmlblaster {
namespace {

// A <querySpec type='QueueQuery'>.
struct QueueQuery {
  std::size_t most = 1;
  bool consumes = false;
  std::int64_t wait = 0;  // Negative: for ever.

  static QueueQuery parse(std::string_view qos);
};

QueueQuery QueueQuery::parse(std::string_view qos) {
  const auto root = read_markup(qos, "qos");
  const auto* spec = root.child("querySpec");
  if (spec == nullptr) {
    throw XmlBlasterError{codes::kIllegalArgument,
                          "to read a queue, give a <querySpec type='QueueQuery'>"};
  }
  QueueQuery query;
  std::int64_t entries = 1;
  for (std::string_view rest = spec->text; !rest.empty();) {
    auto part = take_until(rest, '&');
    const auto name = text::trim(take_until(part, '='));
    const auto value = text::trim(part);
    if (name == "maxEntries") entries = whole_number(value, name);
    if (name == "waitingDelay") query.wait = whole_number(value, name);
    if (name == "consumable") query.consumes = says_true(value);
    if (name == "maxSize" && whole_number(value, name) >= 0) {
      throw XmlBlasterError{codes::kIllegalArgument, "maxSize must be -1; use maxEntries"};
    }
  }
  if (entries < 0 && query.wait < 0) {
    throw XmlBlasterError{codes::kIllegalArgument,
                          "it would wait for ever; give maxEntries or waitingDelay a limit"};
  }
  query.most = entries < 0 ? std::numeric_limits<std::size_t>::max() : entries;
  return query;
}

// One read. The caller's session holds it until it is over.
class QueueRead : public WaitingCall {
 public:
  QueueRead(const CommandScope& scope, QueueQuery query, SocketCallPtr call)
      : scope_{scope}, query_{query}, call_{std::move(call)}, due_{query.wait == 0} {
    if (query.wait > 0) deadline_.after(Millis{query.wait});
    wake();
  }

  void wake() final { looking_.soon(); }
  bool over() const final { return !call_ || call_->abandoned(); }

 protected:
  virtual void look() = 0;  // Calls finish(), unless it is to wait on.
  bool due() const { return due_; }
  void finish(std::string units) { take_call()->answer(std::move(units)); }
  void fail(const XmlBlasterError& refusal) { take_call()->refuse(refusal); }

  void append(std::string& units, const Pending& update, std::size_t index, std::size_t size) {
    std::string own_qos;
    append_own_qos(own_qos, update, index, size);
    scope_.context.qos_encoder.append_update(units, update.message.front(), own_qos);
  }

  const CommandScope scope_;
  const QueueQuery query_;
  Lifetime lifetime_;

 private:
  SocketCallPtr take_call() {
    retire();
    return std::exchange(call_, nullptr);
  }
  void retire() {
    scope_.caller.core().later([&caller = scope_.caller] { caller.drop_finished_calls(); });
  }

  SocketCallPtr call_;
  bool due_;
  // What nobody would hear of must not be consumed.
  Timer looking_{scope_.context.loop, [this] { over() ? retire() : look(); }};
  Timer deadline_{scope_.context.loop, [this] {
                    due_ = true;
                    wake();
                  }};
};

class CallbackQueueRead final : public QueueRead {
 public:
  CallbackQueueRead(const CommandScope& scope, QueueQuery query, SocketCallPtr call,
                    SessionName name)
      : QueueRead{scope, query, std::move(call)}, name_{std::move(name)} {}

 private:
  void look() override {
    auto* session = scope_.sessions.named(name_.login, name_.number);
    if (session == nullptr) return finish({});
    auto& core = session->core();
    const auto& queue = core.queue();
    // A full queue will not grow until some are taken.
    const bool last_look = due() || queue.full();
    if (queue.waiting() < query_.most && !last_look) return;

    std::vector<std::uint64_t> numbers;
    queue.visit_waiting([&](const Pending& update) {
      if (numbers.size() < query_.most) numbers.push_back(update.number);
      return numbers.size() < query_.most;
    });
    const auto is_void = [&](auto number) {
      return session->callback().drop_if_void(*queue.find(number));
    };
    if (std::erase_if(numbers, is_void) > 0) return wake();
    if (numbers.empty() && query_.most > 0 && !due()) return;
    std::string units;
    for (std::size_t index = 0; const auto number : numbers) {
      append(units, *queue.find(number), index++, queue.size());
      if (query_.consumes) core.acknowledge(number);
    }
    finish(std::move(units));
  }

  SessionName name_;
};

class SubjectQueueRead final : public QueueRead {
 public:
  SubjectQueueRead(const CommandScope& scope, QueueQuery query, SocketCallPtr call,
                   std::string login)
      : QueueRead{scope, query, std::move(call)},
        login_{std::move(login)},
        inbox_{scope.ptp_router.inbox_of(login_)} {}

  Inbox& inbox() { return *inbox_; }

 private:
  void look() override {
    auto& waiting = inbox_->waiting();
    const auto wanted = std::min(query_.most, scope_.context.broker.inbox_size(login_));
    if (waiting.size() < query_.most && !inbox_->full()) {
      if (!due()) return;
      // The inbox has more, which is on its way here unless another reader has it.
      if (waiting.size() < wanted && !patience_over_) {
        return patience_.by(scope_.context.loop.now() + Millis{500});
      }
    }
    std::string units;
    const auto size = waiting.size();
    auto next = waiting.begin();
    for (std::size_t index = 0; index < std::min(size, query_.most); ++index) {
      append(units, *next, index, size);
      if (query_.consumes) next->lease->set_handled();
      next = query_.consumes ? waiting.erase(next) : std::next(next);
    }
    inbox_->taken();
    finish(std::move(units));
  }

  std::string login_;
  std::shared_ptr<Inbox> inbox_;
  bool patience_over_ = false;
  Timer patience_{scope_.context.loop, [this] {
                    patience_over_ = true;
                    wake();
                  }};
};

class HistoryRead final : public QueueRead {
 public:
  HistoryRead(const CommandScope& scope, QueueQuery query, SocketCallPtr call, Query topic)
      : QueueRead{scope, query, std::move(call)}, topic_{std::move(topic)} {
    // A slave would take a history of one from its cache, which hears late of what is consumed.
    topic_.history = std::clamp<std::size_t>(query.most, 2, kMaxPageItems);
    if (query.wait == 0) return;
    news_.emplace(scope.context.loop, scope.context.broker, scope.caller.name().login,
                  CoreClient::Hooks{.deliver = [this](const Delivery& /*delivery*/) { wake(); }});
    auto request = topic_.request(Op::subscribe);
    request.sub = "news";
    request.initial = false;
    news_->ask(request, [this](Reply& /*reply*/) { wake(); });
  }

 private:
  void look() override {
    if (query_.most == 0) return finish({});
    again_ = std::exchange(reading_, true);
    if (again_) return;
    const auto take = [this, last = due()](std::vector<FoundValue> found) {
      if (over()) return;
      if (!last && found.size() < query_.most) return wait_on();
      found_ = std::move(found);
      found_.resize(std::min(found_.size(), query_.most));
      query_.consumes && !found_.empty() ? consume() : answer();
    };
    const auto give_up = [this](const XmlBlasterError& refusal) {
      if (!over()) fail(refusal);
    };
    fetch_history(scope_.context, scope_.caller.core(), topic_, lifetime_.guard(take),
                  lifetime_.guard(give_up));
  }

  void wait_on() {
    reading_ = false;
    if (again_) wake();
  }

  // Another reader may be quicker with any of them.
  void consume() {
    unanswered_ = found_.size();
    for (auto index = found_.size(); index-- > 0;) {
      auto request = consume_request(found_[index].log, found_[index].message.front());
      scope_.caller.core().ask(request, lifetime_.guard([this, index](Reply& reply) {
        if (reply.error) fault_ = reply.error;
        if (reply.erased.value_or(0) == 0) found_[index].message = {};
        if (--unanswered_ == 0 && !over()) consumed();
      }));
    }
  }

  void consumed() {
    std::erase_if(found_, [](const FoundValue& value) { return value.message.empty(); });
    if (found_.empty() && fault_) return fail(XmlBlasterError{*fault_});
    found_.empty() && !due() ? wait_on() : answer();
  }

  void answer() { finish(units_of(scope_.context, found_)); }

  Query topic_;
  std::vector<FoundValue> found_;
  std::size_t unanswered_ = 0;
  Fault fault_;
  bool reading_ = false;
  bool again_ = false;  // It was woken meanwhile.
  std::optional<CoreClient> news_;
};

}  // namespace

void read_queue(const CommandScope& scope, const CommandKey& key, const Query& topic,
                std::string_view qos, const SocketCallPtr& call) {
  const auto query = QueueQuery::parse(qos);
  const auto start = [scope, call, query](auto read) {
    scope.caller.hold(read);
    if (query.wait != 0) call->step_aside();
    return read;
  };
  if (key.topic && key.name == "historyQueueEntries") {
    return find_topic(scope, topic, call, [scope, call, query, topic, start] {
      try {
        if (scope.caller.core().ended()) return;
        start(std::make_shared<HistoryRead>(scope, query, call, topic));
      } catch (const XmlBlasterError& refusal) {
        call->refuse(refusal);
      }
    });
  }
  const auto name = key.client.value_or(SessionName{});
  // Older libraries use the short name.
  if (name.number != 0 && (key.name == "callbackQueueEntries" || key.name == "cbQueueEntries")) {
    auto& session = scope.session(name);
    session.wake_on_update(start(std::make_shared<CallbackQueueRead>(scope, query, call, name)));
  } else if (key.client && name.number == 0 && key.name == "subjectQueueEntries") {
    scope.check_login(name.login);
    const auto read = start(std::make_shared<SubjectQueueRead>(scope, query, call, name.login));
    read->inbox().gather_for(read, query.most);
  } else {
    throw XmlBlasterError{codes::kIllegalArgument,
                          "there is no such queue; read a session's callbackQueueEntries, a "
                          "login's subjectQueueEntries or a topic's historyQueueEntries"};
  }
}

}  // namespace blaster::xmlblaster
