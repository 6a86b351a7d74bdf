#include "broker/gateway/xmlblaster/erasure.hpp"

#include "broker/gateway/xmlblaster/fetch.hpp"
#include "broker/gateway/xmlblaster/markup.hpp"

namespace blaster::xmlblaster {
namespace {

// Erases topics a batch at a time, and answers with the oids of those that existed.
struct Erasure : std::enable_shared_from_this<Erasure> {
  static constexpr std::size_t kBatch = 256;

  Erasure(CoreCaller& core, TopicOptions options, SocketCallPtr call)
      : core{core}, options{std::move(options)}, call{std::move(call)} {}

  void advance() {
    if (unanswered > 0) return;
    if (topics.empty()) return answer();
    for (; unanswered < kBatch && !topics.empty(); ++unanswered) {
      const auto [oid, domain] = std::move(topics.extract(topics.begin()).value());
      Request request{.op = Op::erase, .domain = domain, .topic = oid};
      request.options = options;
      core.ask(request, [self = shared_from_this(), oid = oid](Reply& reply) {
        if (reply.error) return self->call->refuse(XmlBlasterError{*reply.error});
        if (reply.erased.value_or(0) > 0) self->erased.insert(oid);
        --self->unanswered;
        self->advance();
      });
    }
  }

  void answer() const {
    std::string units;
    for (const auto& oid : erased) {
      units += qos_unit("<qos><key oid='" + xml::escape(oid) + "'/><isErase/></qos>");
    }
    call->answer(std::move(units));
  }

  CoreCaller& core;
  TopicOptions options;
  SocketCallPtr call;
  std::set<std::pair<std::string, std::string>> topics;  // Oid and domain.
  std::size_t unanswered = 0;
  std::set<std::string> erased;
};

std::string erase_extension(const SessionName& caller, const MsgUnit& unit) {
  QosExtension extension{.sender = caller.text()};
  // An xmlBlaster slave repeats the call from these, and without them from the notification's key.
  if (unit.key.size() + unit.qos.size() <= 2 * kMaxXPathBytes) {
    append_property(extension.markup, {"__eraseKey"}, unit.key);
    append_property(extension.markup, {"__eraseQos"}, unit.qos);
  }
  return binary::encode(extension);
}

// With a <history>, it empties the history and leaves the topic.
bool erases_only_history(std::string_view qos) {
  const auto root = read_markup(qos, "qos");
  const auto* history = root.child("history");
  if (history == nullptr || number_of(history, "numEntries") == -1) return history != nullptr;
  throw XmlBlasterError{codes::kNotImplemented,
                        "only the whole history can be erased; write numEntries='-1'"};
}

}  // namespace

void erase(SocketContext& context, CoreCaller& core, const SessionName& caller, const MsgUnit& unit,
           const SocketCallPtr& call) {
  const auto query = Query::parse(unit, context.node);
  if (query.finds_nothing()) return call->answer();
  auto options = write_options(erase_extension(caller, unit));
  options.keep_topic = erases_only_history(unit.qos);
  const auto erasure = std::make_shared<Erasure>(core, std::move(options), call);
  // A topic that keeps no messages cannot be found, but it can be named.
  if (query.kind == Query::Kind::exact && query.filters.empty()) {
    if (query.domain || context.broker.policy().may(caller.login, Right::write, "", query.text)) {
      erasure->topics.emplace(query.text, query.domain.value_or(""));
    }
    if (query.domain) return erasure->advance();
  }
  const auto start = [erasure](const std::vector<FoundValue>& found) {
    for (const auto& one : found) {
      erasure->topics.emplace(one.message.front().topic, one.message.envelope->domain);
    }
    erasure->advance();
  };
  fetch_topics(context, core, query, start, refusing(call));
}

}  // namespace blaster::xmlblaster
