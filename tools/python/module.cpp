// longreach._core, which longreach/_core.pyi describes. Nothing here blocks, so nothing lets go of the GIL:
// Python waits for a call by reading its descriptor.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "tools/python/keywords.h"
#include "tools/python/session.h"

namespace longreach::tools::python {
namespace {

namespace py = pybind11;

// Python's hold on a call. One that nobody waits for any more is cancelled.
class HeldCall {
 public:
  explicit HeldCall(std::shared_ptr<Call> call) : call_(std::move(call)) {}
  HeldCall(HeldCall&&) = default;
  ~HeldCall() { cancel(); }

  int fileno() const { return call_->descriptor(); }
  std::optional<std::string> next() const { return call_->next(); }
  std::optional<std::string> outcome() const { return call_->outcome(); }
  void cancel() const {
    if (call_) call_->cancel("it was cancelled.");
  }

 private:
  std::shared_ptr<Call> call_;
};

template <class... Parameters>
auto held(std::shared_ptr<Call> (Session::*method)(Parameters...)) {
  return [method](Session& session, Parameters... arguments) {
    return HeldCall((session.*method)(std::move(arguments)...));
  };
}

void define(py::module_& module) {
  module.attr("version") = LONGREACH_VERSION;
  module.def("describe_options", describe_options);
  py::register_local_exception<Misuse>(module, "Misuse");
  py::class_<HeldCall>(module, "Call")
      .def("fileno", &HeldCall::fileno)
      .def("next", &HeldCall::next)
      .def("outcome", &HeldCall::outcome)
      .def("cancel", &HeldCall::cancel);
  py::class_<Session>(module, "Session")
      .def(py::init<bool>())
      .def("ask_all", held(&Session::ask_all))
      .def("open", held(&Session::open))
      .def("load", held(&Session::load))
      .def("read", held(&Session::read))
      .def("ask", held(&Session::ask))
      .def("undo", held(&Session::undo))
      .def("reset", held(&Session::reset))
      .def("save", held(&Session::save))
      .def("close", held(&Session::close))
      .def("closed", &Session::closed)
      .def("state", &Session::state);
}

}  // namespace
}  // namespace longreach::tools::python

PYBIND11_MODULE(_core, module) { longreach::tools::python::define(module); }
