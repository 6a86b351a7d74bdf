#include "test/bench/load/clients.hpp"

#include <sys/epoll.h>
#include <unistd.h>

#include <array>
#include <map>
#include <system_error>

namespace blaster::bench {
namespace {

constexpr std::size_t kMostReady = 16'384;  // No row has more connections.

}  // namespace

Clients::Clients(const Options& options)
    : options_{options}, traffic_{options}, epoll_{::epoll_create1(0)} {}

Clients::~Clients() { ::close(epoll_); }

Client& Clients::add(std::size_t port, const std::string& protocol) {
  auto& client = open(options_, port, protocol);
  settle_newest();
  return client;
}

Client& Clients::open(const Options& own, std::size_t port, const std::string& protocol) {
  static const std::map<std::string_view, Connect*> kProtocols{
      {"json", connect_json},    {"bin", connect_bin},
      {"http", connect_http},    {"socket", connect_socket},
      {"nats", connect_nats},    {"mqtt", connect_mqtt},
      {"mqtt-ws", connect_mqtt}, {"beanstalk", connect_beanstalk}};
  const auto found = kProtocols.find(protocol);
  if (found == kProtocols.end()) throw std::runtime_error{"no protocol " + protocol};
  auto* connect = options_.work == "requests" ? connect_exchange : found->second;
  auto& client = *clients_.emplace_back(connect(own, traffic_, port));
  blocked_.push_back(false);
  watch(EPOLL_CTL_ADD, clients_.size() - 1);
  return client;
}

void Clients::settle_newest() {
  auto& client = *clients_.back();
  const auto await_answers = [&] {
    while (client.awaited() > 0) serve(clients_.size() - 1, true);
  };
  await_answers();  // SOCKET needs the answer to `connect` for its next call.
  client.ping();
  await_answers();
}

void Clients::watch(int operation, std::size_t client) {
  blocked_[client] = clients_[client]->blocked();
  epoll_event event{blocked_[client] ? EPOLLIN | EPOLLOUT : EPOLLIN, {.u64 = client}};
  if (::epoll_ctl(epoll_, operation, clients_[client]->descriptor(), &event) != 0) {
    throw std::system_error{errno, std::generic_category(), "epoll_ctl"};
  }
}

void Clients::serve(std::size_t first, bool wait) {
  constexpr int kPatienceMillis = 20'000;
  for (auto at = first; at < clients_.size(); ++at) {
    clients_[at]->flush();
    if (clients_[at]->blocked() != blocked_[at]) watch(EPOLL_CTL_MOD, at);
  }
  static std::array<epoll_event, kMostReady> ready;
  const auto count = ::epoll_wait(epoll_, ready.data(), ready.size(), wait ? kPatienceMillis : 0);
  if (count <= 0) {
    if (wait) throw std::runtime_error{"the server has been silent for 20 s; something was lost"};
    return;
  }
  for (const auto& event : std::span{ready}.first(count)) {
    auto& client = *clients_[event.data.u64];
    if ((event.events & ~EPOLLOUT) != 0) client.receive();
    if ((event.events & EPOLLOUT) != 0) client.flush();
  }
}

}  // namespace blaster::bench
