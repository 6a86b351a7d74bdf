#include "broker/gateway/xmlblaster/system_topics.hpp"

namespace blaster::xmlblaster {

void SystemTopics::announce(std::string topic, const SessionName& name) {
  const auto number = std::to_string(name.number);
  publish({.topic = std::move(topic),
           .data = name.login,
           .headers = {{"__absoluteName", name.text()},
                       {"__publicSessionId", number},
                       {"__sessionId", number},
                       {"_subjectId", name.login}}},
          {{"__publicSessionId", "long"}, {"__sessionId", "long"}});
}

void SystemTopics::logins_changed() {
  if (context_.settings().user_list_event) listing_.by(next_list_);
}

// The longer the list, the more changes share one message, so a crowd's arrival stays cheap.
void SystemTopics::list_logins() {
  constexpr Duration kPausePerLogin{50};
  const auto logins = logins_();
  next_list_ = context_.loop.now() + kPausePerLogin * logins.size();
  publish(
      {.topic = "__sys__UserList", .data = join_names(logins, ","), .meta = "<__sys__internal/>"},
      {});
}

void SystemTopics::publish(Request request, std::vector<PropertyForm> forms) {
  request.op = Op::publish;
  request.domain = node_domain(context_.node);
  request.persistent = false;
  const QosExtension extension{.sender = context_.own_name(), .forms = std::move(forms)};
  request.options = write_options(binary::encode(extension));
  request.options->history = 2;
  context_.own.later([&own = context_.own, request]() mutable { own.tell(request); });
}

}  // namespace blaster::xmlblaster
