// Who a connection's client is, and whether it is let in.

#include <fmt/core.h>

#include <charconv>

#include "broker/net/network.hpp"
#include "client/wire/text.hpp"

namespace blaster {
namespace {

Error expired_token() {
  return {Code::unauthenticated,
          "the token has expired; connect with a fresh one, and renew it in time with `hello`"};
}

}  // namespace

void Connection::log_in(std::string user, std::string password, std::function<void(Fault)> done) {
  Logins::Attempt attempt{std::move(user), std::move(password), address(), lifetime_.watch()};
  check_login(
      [this, attempt = std::move(attempt)](const Conclusion& conclude) mutable {
        network_.identify(std::move(attempt), certified_name(), conclude);
      },
      std::move(done));
}

void Connection::log_in_with_token(std::string token, std::function<void(Fault)> done) {
  check_login([this, token = std::move(token)](
                  const Conclusion& conclude) { verify_in_turn(token, conclude); },
              std::move(done));
}

void Connection::verify_in_turn(const std::string& token, const Conclusion& conclude) {
  auto& time = network_.handshake_time();
  if (!time.used_up()) return time.spend([&] { conclude(network_.verify(token, address())); });
  time.wait(lifetime_.guard([this, token, conclude] { verify_in_turn(token, conclude); }));
}

void Connection::check_login(std::function<void(const Conclusion&)> check,
                             std::function<void(Fault)> done) {
  network_.set_being_checked(*this, true);
  auto conclude = lifetime_.guard([this, done = std::move(done)](Result<Login> login) {
    network_.set_being_checked(*this, false);
    if (open()) done(login ? take_login(std::move(*login)) : network_.count_failed(login.error()));
    // Failures do not buy time.
    if (open() && !admitted_ && !deadline_.armed()) deadline_.soon();
  });
  network_.reactor().post(lifetime_.guard([this, check = std::move(check), conclude]() mutable {
    if (auto exposed = check_privacy()) return conclude(std::move(*exposed));
    check(conclude);
  }));
}

Fault Connection::take_login(Login login) {
  if (bound_ && login.user != user_) {
    return Error{Code::conflict,
                 "this connection has already acted as another user; send hello first, or open a "
                 "new connection"};
  }
  auto allowance = network_.quotas_.allowance_for(login, address());
  auto place =
      allowance ? allowance->add_connection(place_in_quotas_, allowance_.get()) : Allowance::Hold{};
  if (!place) {
    network_.warn(place.error().message);
    return place.error();
  }
  if (auto fault = network_.admit(*this, login.claims ? "" : login.user)) return fault;
  user_ = std::move(login.user);
  claims_ = std::move(login.claims);
  if (allowance_) allowance_->hold_input(0, 0);
  allowance_ = std::move(allowance);
  place_in_quotas_ = std::move(*place);
  if (claims_) deadline_.after(Millis{claims_->expires - network_.loop().wall_millis()});
  return std::nullopt;
}

void Connection::log_out() {
  admitted_ = false;
  user_.clear();
  claims_.reset();
  renew_deadline();
}

void Connection::forget_token() {
  if (std::exchange(claims_, nullptr) && open()) deadline_.cancel();
}

void Connection::expire() {
  if (!open()) return abort({});
  if (being_checked_ && !claims_) return;
  if (tls_ && tls_->in_mid_handshake() && !std::exchange(reprieved_, true)) return renew_deadline();
  turn_away(claims_
                ? expired_token()
                : Error{Code::timeout, fmt::format("the handshake and login took more than {} ms",
                                                   network_.config().limits.handshake_millis)});
  deadline_.by(network_.loop().now() + kLinger);
}

void Network::identify(Logins::Attempt attempt, const Result<std::string>& certified,
                       const std::function<void(Result<Login>)>& answer) {
  auto& user = attempt.user;
  if (user.size() > kMaxNameBytes || !is_utf8(user)) {
    return answer(Error{Code::bad_request, fmt::format("a user's name must be UTF-8 text of at "
                                                       "most {} bytes",
                                                       kMaxNameBytes)});
  }
  if (user.empty() && certified) user = *certified;
  const auto& policy = broker_.policy();
  const Login named{user.empty() ? std::string{kAnonymous} : user};
  if (!policy.requires_login()) return answer(named);
  if (policy.is_visitor(named) && (attempt.password.empty() || !user.empty())) return answer(named);
  if (certified && user == *certified && has_user(user)) return answer(named);
  if (attempt.password.empty() && !certified) return answer(certified.error());
  if (!credentials_.users) {
    return answer(Error{Code::unauthenticated,
                        "this node has no users' file, so it takes no password; give a token"});
  }
  if (user.empty()) {
    return answer(Error{Code::unauthenticated,
                        fmt::format("this node requires a login; give a user and a password{}",
                                    credentials_.tokens ? ", or a token" : "")});
  }
  attempt.answer = [named, answer](bool passed) {
    if (passed) return answer(named);
    answer(Error{Code::unauthenticated,
                 "wrong user or password; logins are those of the node's security/htpasswd"});
  };
  logins_.check(std::move(attempt));
}

bool Network::takes_as_token(std::string_view password) const {
  return credentials_.tokens && Tokens::resembles(password);
}

Result<Login> Network::verify(std::string_view token, std::string_view address) {
  if (!credentials_.tokens) {
    return Error{Code::unauthenticated,
                 "this node takes no tokens; set security/jwt/secret or security/jwt/keys"};
  }
  auto verified = credentials_.tokens->verify(token, loop().wall_millis());
  if (verified) return Login{.user = std::move(verified->user), .claims = verified->claims};
  warn(fmt::format("failed login from {} with a token", address));
  return verified.error();
}

Error Network::count_failed(const Error& reason) {
  ++failed_logins_;
  return reason;
}

bool Network::still_holds(const Connection& connection, const Users* before) const {
  if (const auto& claims = connection.claims_) {
    return credentials_.tokens && credentials_.tokens->trusts(*claims);
  }
  if (broker_.policy().is_visitor(connection.user())) return true;
  const auto& now = credentials_.users;
  return before != nullptr && now &&
         before->hash_of(connection.user()) == now->hash_of(connection.user());
}

// A connection is named by its number, which rises along the list.
Reply Network::list(std::string_view page, std::size_t limit) {
  std::int64_t after = 0;
  std::from_chars(page.data(), page.data() + page.size(), after);
  Reply reply;
  auto& items = reply.items.emplace();
  for (const auto& connection : admitted_) {
    if (connection.number_ <= after || !connection.open() || !connection.is_client_) continue;
    if (items.size() == limit) {
      reply.next = items.back().name;
      break;
    }
    auto& item = items.emplace_back();
    item.name = std::to_string(connection.number_);
    item.user = connection.user();
    item.address = connection.address();
    item.protocol = connection.protocol_->name();
    item.bytes = static_cast<std::int64_t>(connection.backlog());
    const auto age = loop().now() - opened_ - Duration{connection.number_};
    item.age = std::max<std::int64_t>(std::chrono::duration_cast<Millis>(age).count(), 0);
    if (connection.claims_) item.expires_in = connection.claims_->expires - loop().wall_millis();
  }
  return reply;
}

bool Network::end(std::string_view name, const Error& reason) {
  const auto found = std::ranges::find_if(admitted_, [&](const Connection& connection) {
    return connection.open() && connection.is_client_ && std::to_string(connection.number_) == name;
  });
  if (found == admitted_.end()) return false;
  // Later, since it may be the admin's own, which has yet to get its answer.
  reactor_.post(found->lifetime_.guard([&connection = *found, reason] {
    connection.turn_away(reason);
    connection.deadline_.by(connection.network().loop().now() + Connection::kLinger);
  }));
  return true;
}

}  // namespace blaster
