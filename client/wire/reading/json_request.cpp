#include "client/wire/reading/json_request.hpp"

#include <boost/json/basic_parser_impl.hpp>
#include <charconv>
#include <cmath>

#include "client/wire/json.hpp"

#include "client/wire/text.hpp"

namespace blaster::reading {
namespace {

// A registry query of 32 levels takes two of JSON's for each.
constexpr std::size_t kMaxJsonDepth = 72;

// A Slot's type, with any optional taken off.
template <class T>
struct Bare {
  using Type = T;
};
template <class T>
struct Bare<std::optional<T>> {
  using Type = T;
};
template <class Pointer, class T>
constexpr bool kHolds = std::is_same_v<typename Bare<std::remove_pointer_t<Pointer>>::Type, T>;

template <class T>
T& filled(T* member) {
  return *member;
}
template <class T>
T& filled(std::optional<T>* member) {
  return member->emplace();
}

template <class P>
std::string_view expected(P /*member*/) {
  if constexpr (kHolds<P, bool>) return "true or false";
  if constexpr (kHolds<P, Seq>) return "a whole number, 0 or more";
  if constexpr (kHolds<P, std::int64_t>) return "a whole number";
  if constexpr (kHolds<P, Names>) return "a list of strings";
  if constexpr (kHolds<P, Headers>) return "an object of strings";
  if constexpr (kHolds<P, Scalar>) return "a number or a string";
  if constexpr (kHolds<P, std::vector<Position>>) return R"(a list of {"log":"...","seq":N})";
  if constexpr (kHolds<P, Where>) {
    return R"(a set's name, {"set":NAME,"from":V,"to":V}, {"and":[...]}, {"or":[...]} or )"
           R"({"not":...})";
  }
  return "a string";
}

boost::json::parse_options request_syntax() {
  boost::json::parse_options options;
  options.max_depth = kMaxJsonDepth;
  return options;
}

}  // namespace

// Boost.JSON's handler. It throws Refused at the first fault, which leaves the parser fit to reset.
class JsonHandler {
 public:
  using Failure = boost::system::error_code;
  using Text = boost::json::string_view;
  static constexpr std::size_t max_object_size = -1;
  static constexpr std::size_t max_array_size = -1;
  static constexpr std::size_t max_key_size = -1;
  static constexpr std::size_t max_string_size = -1;

  explicit JsonHandler(RequestBuilder* builder)
      : builder_{*builder},
        op_{*builder->find("op")},
        id_{*builder->find("id")},
        data_{*builder->find("data")},
        count_{*builder->find("count")},
        progress_{*builder->find("progress")} {}

  void start(std::optional<Op> op) {
    parts_.clear();
    if (parts_.capacity() > 65536) parts_.shrink_to_fit();
    given_op_ = op;
    depth_ = 0;
  }

  void finish() {
    auto& request = builder_.request();
    if (given_op_) {
      if (!builder_.has(op_)) {
        builder_.give(op_);
        request.op = *given_op_;
      }
      if (request.op != *given_op_) refuse(R"(the body's "op" is not the path's; leave it out)");
    }
    if (!builder_.has(op_)) refuse(R"(the request needs the field "op", such as "op":"ping")");
    builder_.check();
    if (request.count && count_is_flag_ != (request.op == Op::query)) {
      refuse(count_is_flag_ ? R"("count" must be a whole number)"
                            : R"("count" must be true or false)");
    }
  }

  static bool on_document_begin(Failure&) { return true; }
  static bool on_document_end(Failure&) { return true; }
  static bool on_number_part(Text, Failure&) { return true; }
  static bool on_comment_part(Text, Failure&) { return true; }
  static bool on_comment(Text, Failure&) { return true; }
  bool on_null(Failure&) { refuse_type(); }

  bool on_key_part(Text part, std::size_t, Failure&) { return keep(part); }
  bool on_string_part(Text part, std::size_t, Failure&) { return keep(part); }

  bool on_key(Text last, std::size_t, Failure&) {
    const auto key = joined(last);
    depth_ == 1 ? open_field(key) : open_member(key);
    parts_.clear();
    return true;
  }

  bool on_string(Text last, std::size_t, Failure&) {
    put_string(joined(last));
    parts_.clear();
    return true;
  }

  bool on_int64(std::int64_t number, Text text, Failure&) {
    return on_number(static_cast<double>(number), text);
  }
  bool on_uint64(std::uint64_t number, Text text, Failure&) {
    return on_number(static_cast<double>(number), text);
  }
  bool on_double(double number, Text text, Failure&) {
    std::from_chars(text.begin(), text.end(), number);  // Boost's own can be off in the last digit.
    return on_number(number, text);
  }

  bool on_bool(bool flag, Failure&) {
    if (field_ == &count_) {
      builder_.request().count = flag ? 1 : 0;
      count_is_flag_ = true;
      return true;
    }
    std::visit(
        [&]<class P>(P member) {
          if constexpr (kHolds<P, bool>) {
            *member = flag;
          } else {
            refuse_type();
          }
        },
        next_slot());
    return true;
  }

  bool on_object_begin(Failure&) {
    if (depth_ == 0) {
      levels_[depth_++] = {};
      return true;
    }
    return std::visit(
        [&]<class P>(P member) -> bool {
          if constexpr (kHolds<P, Headers> || kHolds<P, Position> || kHolds<P, Where>) {
            levels_[depth_++] = {&filled(member), false, 0};
            return true;
          }
          refuse_type();
        },
        next_slot());
  }

  bool on_object_end(std::size_t, Failure&) {
    const auto& level = levels_[--depth_];
    if (depth_ == 0) return true;
    if (std::holds_alternative<Position*>(level.slot) && (level.keys & ~kTime) != (kLog | kSeq)) {
      refuse_type();
    }
    if (std::holds_alternative<Where*>(level.slot)) {
      const bool is_set = (level.keys & ~(kFrom | kTo)) == kSet;
      if (!is_set && level.keys != kOperands) refuse_type();
    }
    return true;
  }

  bool on_array_begin(Failure&) {
    return std::visit(
        [&]<class P>(P member) -> bool {
          if constexpr (kIsList<P>) {
            levels_[depth_++] = {member, true, 0};
            return true;
          }
          refuse_type();
        },
        next_slot());
  }

  bool on_array_end(std::size_t, Failure&) {
    --depth_;
    return true;
  }

 private:
  template <class P>
  static constexpr bool kIsList =
      kHolds<P, Names> || kHolds<P, std::vector<Position>> || kHolds<P, std::vector<Where>>;

  static constexpr unsigned kLog = 1, kSeq = 2, kTime = 4;
  static constexpr unsigned kSet = 1, kFrom = 2, kTo = 4, kOperands = 8;

  // An object or list that is open.
  struct Level {
    Slot slot;
    bool is_list = false;
    unsigned keys = 0;  // Those seen so far.
  };

  bool keep(Text part) {
    parts_.append(part.data(), part.size());
    return true;
  }

  // Only text with escapes arrives in parts.
  std::string_view joined(Text last) {
    if (parts_.empty()) return {last.data(), last.size()};
    keep(last);
    return parts_;
  }

  void open_field(std::string_view key) {
    field_ = builder_.find(key);
    base64_ = field_ == nullptr && key == "data64";
    if (base64_) field_ = &data_;
    if (field_ == nullptr) {
      builder_.refuse_unknown(key, builder_.has(op_) ? builder_.request().op : given_op_);
    }
    builder_.give(*field_);
    slot_ = field_->slot;
  }

  void open_member(std::string_view key) {
    auto& level = levels_[depth_ - 1];
    if (auto* const* headers = std::get_if<Headers*>(&level.slot)) {
      builder_.count_item();
      slot_ = &(*headers)->emplace_back(Header{std::string{key}, {}}).value;
      return;
    }
    auto* const* where = std::get_if<Where*>(&level.slot);
    const auto bit =
        where != nullptr ? open_in(**where, key) : open_in(*std::get<Position*>(level.slot), key);
    if (bit == 0 || (level.keys & bit) != 0) refuse_type();
    level.keys |= bit;
  }

  unsigned aim(Slot slot, unsigned key_bit) {
    slot_ = slot;
    return key_bit;
  }

  unsigned open_in(Position& position, std::string_view key) {
    if (key == "log") return aim(&position.log, kLog);
    if (key == "time") return aim(&position.time, kTime);
    return key == "seq" ? aim(&position.seq, kSeq) : 0;
  }

  unsigned open_in(Where& where, std::string_view key) {
    if (key == "set") return aim(&where.set, kSet);
    if (key == "from") return aim(&where.from, kFrom);
    if (key == "to") return aim(&where.to, kTo);
    if (key == "not") {
      builder_.count_item();
      where.kind = Where::Kind::none;
      return aim(&where.operands.emplace_back(), kOperands);
    }
    where.kind = key == "and" ? Where::Kind::all : Where::Kind::any;
    return key == "and" || key == "or" ? aim(&where.operands, kOperands) : 0;
  }

  // Where the value that starts now belongs.
  const Slot& next_slot() {
    const auto& level = levels_[depth_ - 1];
    if (!level.is_list) return slot_;
    builder_.count_item();
    std::visit(
        [&]<class P>(P list) {
          if constexpr (kIsList<P>) slot_ = &list->emplace_back();
        },
        level.slot);
    return slot_;
  }

  // A number or a string shows that this `progress` is a job's.
  void settle_progress() {
    if (field_ != &progress_) return;
    const auto& field = *builder_.find(kJobProgressTag);
    builder_.give_instead(field, progress_);
    slot_ = field.slot;
  }

  void put_string(std::string_view text) {
    settle_progress();
    if (field_ == &id_) {
      auto& id = builder_.request().id;
      json::append_string(id, text);
      if (id.size() > kMaxIdBytes) refuse_id();
    } else if (base64_) {
      builder_.request().data = from_base64(text);
      if (!builder_.request().data) {
        refuse(R"("data64" is not base64; use A-Z, a-z, 0-9, + and /, with no line breaks)");
      }
    } else {
      std::visit([&](auto* member) { put_text(member, text); }, next_slot());
    }
  }

  template <class P>
  void put_text(P member, std::string_view text) {
    if constexpr (std::is_same_v<P, std::string*>) {
      member->append(text);
    } else if constexpr (kHolds<P, std::string>) {
      member->emplace(text);
    } else if constexpr (kHolds<P, Op>) {
      *member = builder_.op_called(text);
    } else if constexpr (kHolds<P, Scalar>) {
      filled(member).text = text;
    } else if constexpr (kHolds<P, Where>) {
      filled(member).set = text;
    } else {
      refuse_type();
    }
  }

  // Every whole number within the bound is exact as a double.
  bool on_number(double number, Text text) {
    if (!(std::abs(number) < static_cast<double>(kNumberBound))) {
      refuse(quoted(field_->name) + " holds a number of 2^53 or more; use a smaller one");
    }
    if (field_ == &id_) {
      if (text.size() > kMaxIdBytes) refuse_id();
      builder_.request().id.append(text.data(), text.size());
      return true;
    }
    if (field_ == &count_) count_is_flag_ = false;
    settle_progress();
    std::visit([&](auto* member) { put_number(member, number); }, next_slot());
    return true;
  }

  template <class P>
  void put_number(P member, double number) {
    if constexpr (kHolds<P, Scalar>) {
      filled(member).number = number;
    } else if constexpr (kHolds<P, std::int64_t> || kHolds<P, Seq>) {
      if (number != std::trunc(number) || (kHolds<P, Seq> && number < 0)) refuse_type();
      *member = static_cast<std::int64_t>(number);
    } else {
      refuse_type();
    }
  }

  [[noreturn]] void refuse_id() {
    builder_.request().id.clear();
    refuse(R"("id" must be a number or a string, of at most )" + std::to_string(kMaxIdBytes) +
           " bytes");
  }

  [[noreturn]] void refuse_type() {
    if (field_ == &id_) refuse_id();
    if (field_ == &count_) refuse(R"("count" must be a whole number, or for query true or false)");
    if (field_ == &progress_) refuse(std::string{kProgressTypes});
    const auto type = std::visit([](auto* member) { return expected(member); }, field_->slot);
    refuse(quoted(base64_ ? "data64" : field_->name) + " must be " + std::string{type});
  }

  RequestBuilder& builder_;
  const Field& op_;
  const Field& id_;
  const Field& data_;
  const Field& count_;
  const Field& progress_;

  std::optional<Op> given_op_;
  std::array<Level, kMaxJsonDepth + 1> levels_{};
  std::size_t depth_ = 0;
  const Field* field_ = nullptr;  // The request's member that is being read.
  Slot slot_;
  bool base64_ = false;
  bool count_is_flag_ = false;
  std::string parts_;
};

struct JsonRequest::Parser : boost::json::basic_parser<JsonHandler> {
  explicit Parser(RequestBuilder& builder) : basic_parser{request_syntax(), &builder} {}
};

JsonRequest::JsonRequest(RequestBuilder& builder) : parser_{std::make_unique<Parser>(builder)} {}
JsonRequest::~JsonRequest() = default;

std::size_t JsonRequest::read(std::string_view text, std::optional<Op> op) {
  if (!text.starts_with('{')) refuse(R"(a request is a JSON object, such as {"op":"ping"})");
  auto& handler = parser_->handler();
  handler.start(op);
  parser_->reset();
  boost::system::error_code failure;
  const auto length = parser_->write_some(false, text.data(), text.size(), failure);
  if (failure == boost::json::error::too_deep) {
    refuse("the request is nested too deeply; flatten it");
  }
  if (failure) {
    refuse("the request is not valid JSON (" + failure.message() + ", near byte " +
           std::to_string(length) + "); send one object after another, in UTF-8");
  }
  handler.finish();
  return length;
}

}  // namespace blaster::reading
