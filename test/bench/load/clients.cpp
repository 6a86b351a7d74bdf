#include "test/bench/load/clients.hpp"

#include <map>

namespace blaster::bench {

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
  polled_.push_back({.fd = client.descriptor()});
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

void Clients::serve(std::size_t first, bool wait) {
  constexpr int kPatienceMillis = 20'000;
  for (auto at = first; at < clients_.size(); ++at) {
    clients_[at]->flush();
    polled_[at].events = clients_[at]->blocked() ? POLLIN | POLLOUT : POLLIN;
  }
  if (::poll(&polled_[first], polled_.size() - first, wait ? kPatienceMillis : 0) <= 0) {
    if (wait) throw std::runtime_error{"the server has been silent for 20 s; something was lost"};
    return;
  }
  for (auto at = first; at < clients_.size(); ++at) {
    if ((polled_[at].revents & ~POLLOUT) != 0) clients_[at]->receive();
    if ((polled_[at].revents & POLLOUT) != 0) clients_[at]->flush();
  }
}

}  // namespace blaster::bench
