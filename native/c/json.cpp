#include "c/json.h"

#include <cmath>
#include <locale>
#include <sstream>

#include "base/error.h"

namespace motionpiece {

class Json::Parser {
 public:
  explicit Parser(std::string_view text) : input_(std::string(text)) {
    input_.imbue(std::locale::classic());
  }

  Json document() {
    Json json = value(0);
    if (next() != EOF) refuse();
    return json;
  }

 private:
  static constexpr int kMaxDepth = 16;

  [[noreturn]] void refuse() { fail("it is not JSON, or is cut off"); }
  int next() { return (input_ >> std::ws).peek(); }
  bool take(char wanted) { return next() == wanted && input_.get(); }
  void expect(std::string_view word) {
    next();
    for (const char wanted : word)
      if (input_.get() != wanted) refuse();
  }

  Json value(int depth) {
    if (depth > kMaxDepth) refuse();
    Json json;
    const int first = next();
    if (take('[') || take('{')) {
      json.type_ = first == '[' ? Type::kList : Type::kObject;
      while (!take(first == '[' ? ']' : '}')) {
        if (!json.items_.empty()) expect(",");
        if (first == '{') json.items_.push_back(value(depth + 1)), expect(":");
        json.items_.push_back(value(depth + 1));
      }
    } else if (take('"')) {
      json.type_ = Type::kText, json.text_ = rest_of_text();
    } else if (first == 't' || first == 'f') {
      json.type_ = Type::kFlag, json.number_ = first == 't';
      expect(first == 't' ? "true" : "false");
    } else if (first == 'n') {
      expect("null");
    } else {
      json.type_ = Type::kNumber;
      if (!(input_ >> json.number_)) refuse();
    }
    return json;
  }

  // As UTF-8.
  std::string rest_of_text() {
    constexpr std::string_view kEscapes = "\"\\/bfnrt", kMeanings = "\"\\/\b\f\n\r\t";
    std::string text;
    for (int letter; (letter = input_.get()) != '"';) {
      if (letter == EOF) refuse();
      if (letter != '\\') {
        text += char(letter);
      } else if (const size_t escape = kEscapes.find(char(input_.peek()));
                 escape != kEscapes.npos) {
        text += kMeanings[escape], input_.get();
      } else {
        uint32_t point = code_unit();
        if (point >> 10 == 0x36)
          expect("\\"), point = 0x10000 + ((point & 0x3ff) << 10 | (code_unit() & 0x3ff));
        const int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
        text += char((more ? 0xff80 >> more : 0) | point >> 6 * more);
        for (int n = more; n-- > 0;) text += char(0x80 | (point >> 6 * n & 0x3f));
      }
    }
    return text;
  }

  uint32_t code_unit() {
    expect("u");
    uint32_t unit = 0;
    for (int n = 0; n < 4; ++n) {
      const size_t digit = std::string_view("0123456789abcdef").find(char(input_.get() | 0x20));
      if (digit > 15) refuse();
      unit = unit * 16 + uint32_t(digit);
    }
    return unit;
  }

  std::istringstream input_;
};

Json Json::parse(std::string_view text) { return Parser(text).document(); }

void Json::require(Type type, const char* what) const {
  if (type_ != type) fail("a field is not ", what);
}

bool Json::has(std::string_view field) const {
  require(Type::kObject, "an object");
  for (size_t i = 0; i < items_.size(); i += 2)
    if (items_[i].text() == field) return true;
  return false;
}

const Json& Json::operator[](std::string_view field) const {
  require(Type::kObject, "an object");
  for (size_t i = 0; i < items_.size(); i += 2)
    if (items_[i].text() == field) return items_[i + 1];
  fail(field, " is missing");
}

const std::vector<Json>& Json::items() const { return require(Type::kList, "a list"), items_; }
const std::string& Json::text() const { return require(Type::kText, "text"), text_; }
double Json::number() const { return require(Type::kNumber, "a number"), number_; }
bool Json::flag() const { return require(Type::kFlag, "true or false"), number_ != 0; }

int32_t Json::whole() const {
  if (!(std::abs(number()) < 0x1p31) || number_ != std::floor(number_))
    fail(number_, " is not a whole number");
  return int32_t(number_);
}

}  // namespace motionpiece
