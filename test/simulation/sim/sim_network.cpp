#include "test/simulation/sim/sim_network.hpp"

#include <algorithm>

#include "test/simulation/sim/sim_cluster.hpp"

namespace blaster::test {

// One node's end of a connection.
class SimNetwork::End final : public LinkTransport, public std::enable_shared_from_this<End> {
 public:
  End(SimNetwork& network, SimNode& own, SimNode& other, bool has_dialled)
      : node{own},
        peer{other},
        dialled{has_dialled},
        network_{network},
        cluster_{network.cluster_} {}

  void open() {
    if (!closed) link_ = node.broker().open_link(*this, peer.id, dialled);
  }

  void mute() { muted_ = true; }

  void send(std::string_view bytes) override {
    if (closed || muted_) return;
    backlog_ += bytes.size();
    if (severed) return;
    network_.bytes_[{node.name, peer.name}] += bytes.size();
    const auto most = line().bytes_per_second == 0 ? 16 * kKiB : 1460;
    while (!bytes.empty()) {
      const auto piece = bytes.substr(0, cluster_.chance(20) ? 1 + cluster_.below(64) : most);
      transmit(std::string{piece});
      bytes.remove_prefix(piece.size());
    }
  }

  std::size_t backlog() const override { return backlog_; }

  void close(std::string_view /*reason*/) override {
    node.turn_after({}, [self = shared_from_this()] { self->drop(true); });
  }

  // Ends this side at once. The other side hears of it after what is on its way, if at all.
  void drop(bool tells) {
    if (std::exchange(closed, true)) return;
    const auto self = shared_from_this();
    link_.reset();
    network_.ends_.remove(self);
    const auto far_end = far.lock();
    if (!tells || severed || !far_end) return;
    const auto arrival = std::max(arrives_at_, cluster_.now() + line().delay);
    peer.turn_after(arrival - cluster_.now(), [far_end] { far_end->drop(false); });
  }

  SimNode& node;
  SimNode& peer;
  const bool dialled;
  std::weak_ptr<End> far;
  bool closed = false;
  bool severed = false;  // Nothing that it has sent arrives any more.

 private:
  Line& line() { return network_.line(node, peer); }

  void transmit(std::string piece) {
    const auto now = cluster_.now();
    const auto rate = line().bytes_per_second;
    leaves_at_ =
        std::max(leaves_at_, now) + Duration{rate == 0 ? 1 : piece.size() * 1'000'000 / rate};
    arrives_at_ = std::max(arrives_at_, leaves_at_ + line().delay + cluster_.up_to(line().jitter));
    node.turn_after(leaves_at_ - now, [self = shared_from_this(), size = piece.size()] {
      if (self->severed || !self->link_) return;
      self->backlog_ -= size;
      self->link_->drained();
    });
    peer.turn_after(arrives_at_ - now, [self = shared_from_this(), piece = std::move(piece)] {
      const auto far_end = self->far.lock();
      if (self->severed || !far_end || !far_end->link_) return;
      self->peer.broker().count_link_bytes(self->node.id, piece.size(), 0);
      far_end->link_->receive(piece);
    });
  }

  SimNetwork& network_;
  SimCluster& cluster_;
  std::unique_ptr<LinkReceiver> link_;
  bool muted_ = false;
  std::size_t backlog_ = 0;
  Instant leaves_at_{};
  Instant arrives_at_{};
};

SimNetwork::SimNetwork(SimCluster& cluster) : cluster_{cluster} {}
SimNetwork::~SimNetwork() = default;

SimNetwork::Line& SimNetwork::line(const SimNode& a, const SimNode& b) {
  return lines_[std::minmax(a.name, b.name)];
}

std::uint64_t SimNetwork::bytes(const SimNode& from, const SimNode& to) {
  return bytes_[{from.name, to.name}];
}

std::vector<std::shared_ptr<SimNetwork::End>> SimNetwork::ends_of(const SimNode& node,
                                                                  const SimNode* other) {
  std::vector<std::shared_ptr<End>> found;
  std::copy_if(ends_.begin(), ends_.end(), std::back_inserter(found), [&](const auto& end) {
    return &end->node == &node && (other == nullptr || &end->peer == other);
  });
  return found;
}

void SimNetwork::silence(const SimNode& a, const SimNode& b) {
  line(a, b).state = Line::State::silent;
  for (const auto& end : ends_of(a, &b)) end->severed = true;
  for (const auto& end : ends_of(b, &a)) end->severed = true;
}

void SimNetwork::forget(const SimNode& a, const SimNode& b) {
  const auto state = line(a, b).state;
  silence(a, b);
  line(a, b).state = state;
  for (const auto& end : ends_of(a, &b)) end->node.turn([end] { end->drop(false); });
}

void SimNetwork::cut(const SimNode& a, const SimNode& b) {
  line(a, b).state = Line::State::cut;
  forget(a, b);
  forget(b, a);
}

void SimNetwork::heal() {
  for (auto& [pair, line] : lines_) line.state = Line::State::open;
}

void SimNetwork::start_dialling(SimNode& node) {
  for (const auto& neighbour : node.broker().config().topology) {
    auto* other = cluster_.find(neighbour.id);
    if (neighbour.address && other != nullptr && other != &node) dial(node, *other);
  }
  node.turn_after(50ms + cluster_.up_to(200ms), [this, &node] { start_dialling(node); });
}

void SimNetwork::dial(SimNode& node, SimNode& other) {
  const auto ends = ends_of(node, &other);
  const bool connected =
      std::any_of(ends.begin(), ends.end(), [](auto& end) { return end->dialled; });
  if (connected || !other.running() || line(node, other).state != Line::State::open) return;
  const auto near = ends_.emplace_back(std::make_shared<End>(*this, node, other, true));
  const auto far = ends_.emplace_back(std::make_shared<End>(*this, other, node, false));
  near->far = far;
  far->far = near;
  for (const auto& end : {near, far}) end->node.turn_after({}, [end] { end->open(); });
}

void SimNetwork::drop_ends(const SimNode& node, bool closes) {
  const auto ends = ends_of(node, nullptr);
  for (const auto& end : ends) end->mute();
  for (const auto& end : ends) {
    if (!closes) end->severed = true;
    end->drop(closes);
  }
}

}  // namespace blaster::test
