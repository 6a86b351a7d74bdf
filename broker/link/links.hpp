#pragma once

#include <map>

#include "broker/link/link.hpp"

namespace blaster {

// The other nodes that this one knows, and its connections to them. Two that dial each other keep
// both connections; each sends what it asks over the older.
class Links {
 public:
  struct Peer {
    std::vector<Link*> links;
    Adverts adverts;  // Its last, kept while it is away.
    std::int64_t bytes_in = 0;
    std::int64_t bytes_out = 0;
    std::string problem;

    Link* link() const;
  };
  using Peers = std::map<std::string, Peer, std::less<>>;

  explicit Links(NodeContext& node);

  // From a Link.
  void opened(Link& link);
  void heard(Link& link, const AdvertsFrame& frame, bool first);
  void closed(Link& link, bool was_up, std::string_view reason);

  Link* to(std::string_view peer) const;
  Peer* find(std::string_view peer);
  const Peers& peers() const { return peers_; }

  // Tells the peers what has changed in this node's routes.
  void advertise_soon() { advert_timer_.soon(); }
  void reloaded();

 private:
  void advertise();
  void send_adverts(Link& link, AdvertsFrame frame) const;
  void send_all_adverts(Link& link) const;
  void list_neighbours();
  bool is_neighbour(std::string_view peer) const;
  std::vector<Link*> all_links() const;

  NodeContext& node_;
  Peers peers_;
  Adverts advertised_;
  Timer advert_timer_;
};

}  // namespace blaster
