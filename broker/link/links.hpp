#pragma once

#include <deque>
#include <map>

#include "broker/link/link.hpp"
#include "broker/link/pieces.hpp"
#include "broker/link/site_book.hpp"

namespace blaster {

// The other nodes that this one knows, and its connections to them. Two that dial each other keep
// both connections; each sends what it asks over the older.
//
// A peer's new incarnation displaces the old, which may have died without a word. One that comes
// back after that shows that two nodes have the id. The first to come back keeps the link.
class Links {
 public:
  struct Peer {
    std::vector<Link*> links;
    Adverts adverts;  // Its last, kept while it is away.
    std::int64_t bytes_in = 0;
    std::int64_t bytes_out = 0;
    std::string problem;
    std::deque<std::uint64_t> displaced;  // Its last incarnations that lost the link to another.
    std::optional<Instant> twin_refused;  // When last.
    Instant broke_at;
    int breaks = 0;                  // In quick succession.
    std::int64_t since = 0;          // When it went up or down, on the wall clock; 0 if never.
    std::int64_t rate = 0;           // Towards it, over the last link that was measured.
    std::optional<Backlog> backlog;  // Its own, as it last said.
    Backlog told;                    // This node's, as it was last told.
    // How far its wall clock was ahead of the monotonic one here, in milliseconds, as it linked.
    std::optional<std::int64_t> wall_lead;
    Instant stored_at;
    bool unstored = false;

    std::int64_t measured_rate() const {
      const auto* one = link();
      return one == nullptr || one->rate() == 0 ? rate : static_cast<std::int64_t>(one->rate());
    }
    Link* link() const {
      const auto found = std::ranges::find_if(links, [](Link* one) { return one->up(); });
      return found == links.end() ? nullptr : *found;
    }
  };
  using Peers = std::map<std::string, Peer, std::less<>>;

  // The layers above.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void add_services(Link& link) = 0;
    virtual Adverts adverts() = 0;
    virtual std::vector<OutboxStatus> backlogs() = 0;
    // The peer's adverts have changed. `came_up`: this is its only link that is up, and is new.
    virtual void link_heard(Link& link, bool came_up) = 0;
    virtual void link_closed(Link& link, bool was_up) = 0;
  };

  Links(NodeContext& node, Listener& listener, Journal& journal);

  // From a Link.
  void opened(Link& link);
  void introduced(Link& link);
  void heard(Link& link, const AdvertsFrame& frame, bool first);
  void closed(Link& link, bool was_up, std::string_view reason);
  void heard_backlog(Link& link, const Backlog& backlog);
  ParcelShelf& shelf() { return shelf_; }

  Link* to(std::string_view peer) const {
    const auto found = peers_.find(peer);
    return found == peers_.end() ? nullptr : found->second.link();
  }

  Peer* find(std::string_view peer) { return find_or_null(peers_, peer); }
  const Peers& peers() const { return peers_; }
  // Why the peer is down, or that its id is in use twice.
  std::optional<std::string> problem_of(const std::string& name) const;
  // Stops listing a peer that is down and that the settings do not name.
  void forget(std::string_view name);

  // Tells the peers what has changed in this node's routes.
  void advertise_soon() { advert_timer_.soon(); }
  void reloaded();

 private:
  void advertise(const Link* except = nullptr);
  void send_adverts(Link& link, AdvertsFrame frame) const;
  void send_all_adverts(Link& link) const;
  void list_neighbours();
  void displace_others(Peer& peer, Link& link);
  void log_break(const std::string& name, Peer& peer);
  void end_flapping();
  void keep_departed(const std::string& name);
  void recall_sites();
  void store(const std::string& name, Peer& peer);
  std::map<std::string, Backlog> own_backlogs() const;
  void report_backlogs();
  bool is_neighbour(std::string_view peer) const {
    return std::ranges::count(node_.config.topology, peer, &ClusterNode::id) > 0;
  }
  std::vector<Link*> all_links() const;

  NodeContext& node_;
  Listener& listener_;
  SiteBook book_;
  ParcelShelf shelf_;
  Peers peers_;
  std::deque<std::string> departed_;  // Peers that only called in and are down, oldest first.
  Adverts advertised_;
  Timer flap_timer_{node_.loop, [this] { end_flapping(); }};
  Timer advert_timer_{node_.loop, [this] { advertise(); }};
  Timer report_timer_{node_.loop, [this] { report_backlogs(); }};
};

}  // namespace blaster
