#include "broker/gateway/xmlblaster/commands.hpp"

#include <sys/sysinfo.h>
#include <unistd.h>

#include <fstream>

#include "broker/gateway/xmlblaster/markup.hpp"
#include "broker/gateway/xmlblaster/queue_reads.hpp"
#include "broker/routing/calls.hpp"
#include "config/xml/element.hpp"

namespace blaster::xmlblaster {
namespace {

using CommandAnswer = std::function<void(const std::string& value)>;

XmlBlasterError unknown_command(const CommandKey& key, std::string_view offered) {
  return {codes::kIllegalArgument, "{} cannot be read here; ask for {}", cite(key.name), offered};
}

// The process may take all of the machine's memory.
std::optional<std::uint64_t> memory_bytes(std::string_view name) {
  if (!name.ends_with("Mem")) return std::nullopt;
  struct sysinfo machine {};
  sysinfo(&machine);
  const auto total = std::uint64_t{machine.totalram} * machine.mem_unit;
  std::uint64_t pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages >> pages;  // The second is what is resident.
  const auto used = std::min(total, pages * static_cast<std::uint64_t>(getpagesize()));
  if (name == "totalMem" || name == "maxMem") return total;
  if (name == "usedMem") return used;
  return name == "freeMem" ? std::optional{total - used} : std::nullopt;
}

std::string list_or_count(const CommandKey& key, const Names& names) {
  return key.name.starts_with("num") ? std::to_string(names.size()) : join_names(names, ",");
}

void read_node(const CommandScope& scope, const CommandKey& key, const SocketCallPtr& call,
               const CommandAnswer& answer) {
  auto& context = scope.context;
  const auto& name = key.name;
  if (const auto bytes = memory_bytes(name)) return answer(std::to_string(*bytes));
  if (name == "nodeId") return answer(context.node);
  if (name == "runlevel") return answer("9");
  if (name == "uptime") {
    return answer(std::to_string((context.loop.now() - context.started) / std::chrono::seconds{1}));
  }
  if (name == "version") {
    Request hello{.op = Op::hello};
    return context.own.ask(hello, [answer](Reply& reply) { answer(reply.version.value_or("")); });
  }
  if (name == "clientList" || name == "numClients") {
    auto logins = scope.sessions.logins();
    std::erase_if(logins, [&](const auto& login) { return !scope.may_reach(login); });
    return answer(list_or_count(key, logins));
  }
  if (name != "topicList" && name != "numTopics") {
    throw unknown_command(key,
                          "freeMem, totalMem, usedMem, maxMem, uptime, version, nodeId, runlevel, "
                          "numClients, clientList, numTopics or topicList");
  }
  const auto list = [key, answer](const std::vector<FoundValue>& found) {
    std::set<std::string> oids;
    for (const auto& value : found) oids.emplace(value.message.front().topic);
    answer(list_or_count(key, {oids.begin(), oids.end()}));
  };
  fetch_topics(context, scope.caller.core(), {}, list, refusing(call));
}

std::string read_login(const CommandScope& scope, const CommandKey& key) {
  const auto& login = key.client->login;
  scope.check_login(login);
  if (key.name == "subjectQueueNumMsgs") {
    return std::to_string(scope.context.broker.inbox_size(login));
  }
  if (key.name != "numSessions" && key.name != "sessionList") {
    throw unknown_command(key, "numSessions, sessionList or subjectQueueNumMsgs");
  }
  Names numbers;
  for (const auto* session : scope.sessions.of_login(login)) {
    numbers.insert(numbers.begin(), std::to_string(session->name().number));
  }
  return list_or_count(key, numbers);
}

void read_session(const CommandScope& scope, const CommandKey& key, const CommandAnswer& answer) {
  auto& session = scope.session(*key.client);
  const auto& name = key.name;
  if (name == "dispatcherActive") return answer(session.callback().active() ? "true" : "false");
  if (name == "cbQueueNumMsgs") return answer(std::to_string(session.core().queue().size()));
  if (name == "connectionState") return answer(session.core().connected() ? "ALIVE" : "POLLING");
  if (name == "subscriptions") return answer(join_names(session.subscriptions().ids(), ","));
  if (name != "killSession") {
    throw unknown_command(
        key, "dispatcherActive, cbQueueNumMsgs, connectionState, subscriptions or killSession");
  }
  // The answer goes first, as it may be on that session's own socket.
  answer(session.name().text() + " killed");
  session.end(false, cite(scope.caller.name().text()) + " has killed it");
}

void read_topic(const CommandScope& scope, const CommandKey& key, Query topic,
                const SocketCallPtr& call, const CommandAnswer& answer) {
  if (key.name == "numOfHistoryEntries") {
    topic.history = kMaxPageItems;
    topic.content = false;
    return find_topic(scope, topic, call, [scope, topic, call, answer] {
      const auto count = [answer](const auto& found) { answer(std::to_string(found.size())); };
      fetch_history(scope.context, scope.caller.core(), topic, count, refusing(call));
    });
  }
  if (key.name != "numSubscribers" && key.name != "subscribers") {
    throw unknown_command(key, "numSubscribers, subscribers or numOfHistoryEntries");
  }
  find_topic(scope, topic, call, [scope, key, answer] {
    Names names;
    for (auto* session : scope.sessions.subscribers_of(*key.topic)) {
      if (key.name == "subscribers" && !scope.may_reach(session->name().login)) continue;
      names.insert(names.end(), session->subscriptions().count_for(*key.topic),
                   session->name().text());
    }
    answer(list_or_count(key, names));
  });
}

}  // namespace

CommandKey CommandKey::parse(std::string_view oid, const std::string& node) {
  auto rest = oid.substr(kCommandPrefix.size());
  if (skip_prefix(rest, "/node/") && take_until(rest, '/') != node) {
    throw XmlBlasterError{codes::kIllegalArgument,
                          "this node is {}; send a command to the node that it names", node};
  }
  const auto mark = rest.rfind('?');
  auto object = rest.substr(0, mark);
  if (object.ends_with('/')) object.remove_suffix(1);
  skip_prefix(object, "/");
  if (mark == std::string_view::npos ||
      !(object.empty() || object.starts_with("client/") || object.starts_with("topic/"))) {
    throw XmlBlasterError{codes::kIllegalArgument,
                          "{} is no command; write __cmd:?NAME, __cmd:client/LOGIN[/N]/?NAME or "
                          "__cmd:topic/OID/?NAME",
                          cite(oid)};
  }
  CommandKey key{std::string{object}};
  if (object.starts_with("client/")) key.client = SessionName::parse(object);
  if (skip_prefix(object, "topic/")) key.topic = object;
  rest.remove_prefix(mark + 1);
  const bool has_value = text::contains(rest, "=");
  key.name = take_until(rest, '=');
  if (has_value) key.value = rest;
  return key;
}

void CommandScope::check_login(const std::string& login) const {
  if (!may_reach(login)) {
    throw XmlBlasterError{codes::kNotAuthorized,
                          "only an admin may reach another login's sessions and queues; see "
                          "security/admins"};
  }
  if (sessions.of_login(login).empty() && context.broker.inbox_size(login) == 0) {
    throw XmlBlasterError{codes::kIllegalArgument, "{} is not logged in here", cite(login)};
  }
}

UserSession& CommandScope::session(const SessionName& name) const {
  auto* found = may_reach(name.login) ? sessions.named(name.login, name.number) : nullptr;
  if (found != nullptr) return *found;
  check_login(name.login);
  throw XmlBlasterError{codes::kIllegalArgument, "there is no session {} here", cite(name.text())};
}

// A topic exists if it has a message, a subscriber, or settings that await its messages.
void find_topic(const CommandScope& scope, const Query& topic, const SocketCallPtr& call,
                std::function<void()> known) {
  auto& core = scope.caller.core();
  const auto decide = [call, oid = topic.text, known = std::move(known)](bool exists) {
    exists ? known() : call->refuse({codes::kIllegalArgument, "there is no topic {}", cite(oid)});
  };
  const auto look_further = [scope, topic, call, decide, &core](const auto& found) {
    if (!found.empty()) return decide(true);
    const auto domain = topic.domain.value_or("");
    const auto& policy = scope.context.broker.policy();
    if (auto fault = policy.check(scope.caller.name().login, Right::read, domain, topic.text)) {
      return call->refuse(XmlBlasterError{*fault});
    }
    if (!scope.sessions.subscribers_of(topic.text).empty()) return decide(true);
    const auto described = [call, decide, &core](const Reply& reply) {
      if (reply.error) return call->refuse(XmlBlasterError{*reply.error});
      core.later([decide, exists = reply.state.has_value()] { decide(exists); });
    };
    scope.context.broker.calls().call(
        {{.op = Op::describe_topic, .domain = domain, .topic = topic.text}},
        {call->watch(), core.guard(described)});
  };
  fetch_topics(scope.context, core, topic, look_further, refusing(call));
}

bool get_by_command(const CommandScope& scope, const MsgUnit& unit, const SocketCallPtr& call) {
  if (!text::contains(unit.key, kCommandPrefix)) return false;
  const auto written = PublishKey::parse(unit.key);
  if (!written.oid.starts_with(kCommandPrefix)) return false;
  const auto& node = scope.context.node;
  const auto key = CommandKey::parse(written.oid, node);

  Query topic{.text = key.topic.value_or("")};
  if (!written.domain.empty()) topic.domain = written.domain;
  if (is_node_topic(topic.text)) topic.domain = node_domain(node);
  if (key.topic && topic.finds_nothing()) {
    throw XmlBlasterError{codes::kIllegalArgument, "the command names no topic"};
  }
  const auto oid = fmt::format("{}/node/{}/{}{}?{}", kCommandPrefix, node, key.object,
                               key.object.empty() ? "" : "/", key.name);
  const auto answer = [call, reply_key = "<key oid='" + xml::escape(oid) +
                                         "'/>"](const std::string& value) {
    std::string body;
    append_unit(body, {"<qos/>", reply_key, value});
    call->answer(std::move(body));
  };
  if (key.name.ends_with("QueueEntries")) {
    read_queue(scope, key, topic, unit.qos, call);
  } else if (key.topic) {
    read_topic(scope, key, topic, call, answer);
  } else if (!key.client) {
    read_node(scope, key, call, answer);
  } else {
    key.client->number == 0 ? answer(read_login(scope, key)) : read_session(scope, key, answer);
  }
  return true;
}

std::string set_by_command(const CommandScope& scope, std::string_view oid,
                           std::string_view content) {
  const auto key = CommandKey::parse(oid, scope.context.node);
  const auto value = text::trim(key.value ? std::string_view{*key.value} : content);
  const bool active = text::same_letters(value, "true");
  if (!key.client || key.client->number == 0 || key.name != "dispatcherActive" ||
      !(active || text::same_letters(value, "false"))) {
    throw XmlBlasterError{codes::kIllegalArgument,
                          "all that can be set is client/LOGIN/N/?dispatcherActive, to true or "
                          "false"};
  }
  scope.session(*key.client).callback().set_active(active);
  return qos_unit("<qos><state id='OK'/><key oid='" + xml::escape(oid) + "'/></qos>");
}

}  // namespace blaster::xmlblaster
