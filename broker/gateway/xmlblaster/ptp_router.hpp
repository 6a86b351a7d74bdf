#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "broker/gateway/xmlblaster/publication.hpp"
#include "broker/gateway/xmlblaster/session_table.hpp"

namespace blaster::xmlblaster {

class Inbox;

// Point-to-point messages. One for sessions of this node goes straight into their queues. Any other
// goes by the core's `send` into its addressee's inbox, and from there to the sessions of that
// login when it has some.
class PtpRouter {
 public:
  PtpRouter(SocketContext& context, SessionTable& session_table);
  ~PtpRouter();

  // Opens or closes the login's inbox to suit its sessions.
  void refresh(const std::string& login);

  std::shared_ptr<Inbox> inbox_of(const std::string& login);  // It is open while it is held.

  // `publish` is the request that would publish the message to its topic. Adds parts to `call`,
  // which may be null. If it throws XmlBlasterError, no destination has got the message.
  void send(CoreCaller& core, const std::string& login, const Request& publish,
            const PublishQos& qos, std::int64_t nanos, const SocketCallPtr& call);

 private:
  using Addressees = std::vector<UserSession*>;
  struct Plan {
    Addressees sessions;
    std::vector<std::pair<PtpDestination, std::string>> inboxes;  // Each with its node.
  };

  Plan plan_for(const PublishQos& qos, const std::string& domain);
  bool is_here(const PtpDestination& destination, const std::string& domain) const;
  Addressees addressees(const PtpDestination& destination);
  std::string way_to(const std::string& node) const;
  bool distribute(const std::string& login, const Pending& update);
  void notify_sender(const Slice& message, const DispatchAction& action);

  SocketContext& context_;
  SessionTable& session_table_;
  std::map<std::string, std::weak_ptr<Inbox>> inboxes_;
  std::map<std::string, std::shared_ptr<Inbox>> kept_;  // For the logins' sessions.
};

}  // namespace blaster::xmlblaster
