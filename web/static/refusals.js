// What the page VCF subsets shows when the server refuses a request.
import { address, element } from "./dom.js";

export const signInAddress = () => address("/sign-in", { next: location.pathname + location.search });

export function refusal({ status, message }) {
  if (status !== 401) return element("pre", { class: "problem" }, message);
  return element("p", { class: "problem" }, "Your sign-in has ended. ", element("a", { href: signInAddress() }, "Sign in again"), ".");
}
