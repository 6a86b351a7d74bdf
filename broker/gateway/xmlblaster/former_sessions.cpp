#include "broker/gateway/xmlblaster/former_sessions.hpp"

#include "broker/gateway/xmlblaster/user_session.hpp"
#include "broker/log/stored_slice.hpp"

namespace blaster::xmlblaster {
namespace {

struct FormerName {
  enum class Kind : std::uint8_t { session, update, subscription };

  std::uint64_t session = 0;
  Kind kind{};
  std::uint64_t number = 0;

  auto operator<=>(const FormerName&) const = default;
  static void fields(auto& self, auto&& visit) {
    visit(1, "session", self.session);
    visit(2, "kind", self.kind);
    visit(3, "number", self.number);
  }
};

struct FormerUpdate {
  std::string message;  // Without its data.
  std::string subscription;
  bool initial = false;
  bool oneway = false;
  bool after_gap = false;

  static void fields(auto& self, auto&& visit) {
    visit(1, "message", self.message);
    visit(2, "subscription", self.subscription);
    visit(3, "initial", self.initial);
    visit(4, "oneway", self.oneway);
    visit(5, "afterGap", self.after_gap);
  }
};

// The part of a subscription's record that a SubscriptionRecord lacks.
struct FormerPlace {
  std::int64_t created_millis = 0;
  std::vector<FeedCursor> cursors;

  static void fields(auto& self, auto&& visit) {
    visit(4, "createdMillis", self.created_millis);
    visit(5, "places", self.cursors);
  }
};

void convert_update(Session& session, std::string_view head, std::string_view payload) {
  const auto former = binary::decode<FormerUpdate>(head);
  Pending update{.message = with_payload(from_stored(former.message), payload),
                 .initial = former.initial,
                 .after_gap = former.after_gap};
  if (!former.subscription.empty()) {
    update.label =
        std::make_shared<const std::string>(label_for(former.subscription, former.oneway));
  }
  session.push(std::move(update));
}

void convert_subscription(Session& session, std::uint64_t number, std::string_view head,
                          const std::string& node) {
  const auto record = binary::decode<SubscriptionRecord>(head);
  auto place = binary::decode<FormerPlace>(head);
  const auto query = Query::parse({record.qos, record.key}, node);
  auto request = query.request(Op::subscribe);
  request.initial = false;
  request.options->consumable = true;
  session.feeds().adopt({record.feed_options(number, query), binary::encode(request),
                         place.created_millis, std::move(place.cursors)});
}

void unless_damaged(Loop& loop, absl::FunctionRef<void()> convert) try {
  convert();
} catch (const std::runtime_error& damage) {
  loop.log(Severity::error,
           fmt::format("a stored record of a SOCKET session is damaged, and is dropped: {}; its "
                       "client may have missed updates, and should subscribe again",
                       damage.what()));
}

}  // namespace

struct FormerSessions::FormerRecord {
  FormerName name;
  std::string head;
  std::string_view payload;

  static void fields(auto& self, auto&& visit) {
    visit(1, "name", self.name);
    visit(2, "head", self.head);
  }
};

FormerSessions::FormerSessions(SocketContext& context, std::function<void(Session&)> made,
                               std::function<void()> done)
    : context_{context},
      made_{std::move(made)},
      done_{std::move(done)},
      domain_{node_domain(context.node) + "/socket"} {
  load_page("");
}

void FormerSessions::load_page(const std::string& page) {
  Request request{.op = Op::get, .domain = domain_, .page = page};
  context_.own.ask(request, lifetime_.guard([this](Reply& reply) { take_page(reply); }));
}

void FormerSessions::take_page(Reply& reply) {
  if (reply.error) {
    context_.loop.log(Severity::error,
                      "cannot read the persistent SOCKET sessions, so SOCKET clients must wait: " +
                          reply.error->message);
    topics_.clear();
    return retry_.after(std::chrono::seconds{2});
  }
  if (reply.messages) std::ranges::move(*reply.messages, std::back_inserter(topics_));
  reply.next ? load_page(*reply.next) : convert();
}

void FormerSessions::convert() {
  std::map<FormerName, FormerRecord> records;
  for (const auto& topic : topics_) {
    unless_damaged(context_.loop, [&] {
      auto record = binary::decode<FormerRecord>(topic.options ? topic.options->opaque : "");
      record.payload = topic.data;
      records.emplace(record.name, record);
    });
  }
  std::map<std::uint64_t, Session*> sessions;
  for (const auto& entry : records) {
    unless_damaged(context_.loop,
                   [&] { convert_record(entry.second, sessions[entry.first.session]); });
  }
  for (const auto& [key, session] : sessions) {
    if (session != nullptr) made_(*session);
  }
  // The journal keeps its order, so the topics are not erased before the sessions are stored.
  if (!topics_.empty() && complete_ && context_.broker.sessions().save_all()) erase_topics();
  topics_ = {};
  done_();
}

// A session's own record comes before its others.
void FormerSessions::convert_record(const FormerRecord& record, Session*& session) {
  const auto kind = record.name.kind;
  if (kind == FormerName::Kind::session) {
    session = convert_session(record);
  } else if (session != nullptr && kind == FormerName::Kind::update) {
    convert_update(*session, record.head, record.payload);
  } else if (session != nullptr) {
    convert_subscription(*session, record.name.number, record.head, context_.node);
  }
}

// Null if its user has been removed, or if an earlier start has converted it.
Session* FormerSessions::convert_session(const FormerRecord& record) {
  const auto stored = binary::decode<SessionRecord>(record.head);
  const auto& login = stored.name.login;
  const auto name = SessionName{"", login, stored.name.number}.text();
  auto& sessions = context_.broker.sessions();
  if (!context_.broker.policy().knows(login) || sessions.find(kSocketProtocol, name) != nullptr) {
    return nullptr;
  }
  const auto opened = sessions.open(kSocketProtocol, name, {.user = login}, true);
  if (!opened) {
    complete_ = false;
    return nullptr;
  }
  opened->session->set_data(record.head);
  opened->session->store();
  return opened->session;
}

void FormerSessions::erase_topics() {
  for (const auto& topic : topics_) {
    Request erasure{.op = Op::erase, .domain = domain_, .topic = topic.topic};
    context_.own.tell(erasure);
  }
}

}  // namespace blaster::xmlblaster
