"""The report: an assessment as HTML that needs no script and nothing from the network."""

from monitor.outputs.report.pages import HtmlPage, content_policy, front_page, model_page, whole_report

__all__ = ["HtmlPage", "content_policy", "front_page", "model_page", "whole_report"]
