#include "broker/session/work/proxy_context.hpp"

namespace blaster::work {

Fault QueueProxyContext::check(const std::string& user, Right right,
                               std::string_view domain) const {
  return policy.check(user, right, domain.starts_with(kNodeDomainPrefix) ? "" : domain);
}

Fault QueueProxyContext::check_inbox(const std::string& user, std::string_view domain) const {
  if (user.empty()) {
    return Error{Code::unauthenticated, "an inbox belongs to a user; send `hello` with a `user`"};
  }
  if (domain == own_domain() && (!policy.requires_login() || policy.knows(user))) return {};
  return check(user, Right::read, domain);
}

Command QueueProxyContext::report_command(const DomainId& master, const NodeReport& body) const {
  Command command{{}, {config.node_id, incarnation, 0}, master.partition};
  command.request.op = Op::work_notice;
  command.request.domain = master.name;
  command.request.notice = binary::encode(body);
  return command;
}

void QueueProxyContext::gather(std::vector<Command> commands,
                               const std::weak_ptr<const void>& asker,
                               std::function<void(std::vector<Reply>)> done) const {
  if (commands.empty()) return done({});
  struct Gathering {
    std::vector<Reply> replies;
    std::size_t missing = 0;
    std::function<void(std::vector<Reply>)> done;
  };
  const auto gathering = std::make_shared<Gathering>(
      Gathering{std::vector<Reply>(commands.size()), commands.size(), std::move(done)});
  for (std::size_t at = 0; at < commands.size(); ++at) {
    dispatcher.call(std::move(commands[at]), {asker, [gathering, at](Reply&& reply) {
                                                gathering->replies[at] = std::move(reply);
                                                if (--gathering->missing == 0)
                                                  gathering->done(std::move(gathering->replies));
                                              }});
  }
}

}  // namespace blaster::work
