//! The older `models`, which are the config option of the category `model` in another shape.

use acp_types::*;

/// The id of the option that stands for an agent's `models`.
pub(crate) const MODEL_OPTION: &str = "model";

pub(crate) fn find_option(
    options: &[SessionConfigOption],
) -> Option<(&SessionConfigId, &SessionConfigSelect)> {
    options.iter().find_map(|option| match (&option.category, &option.kind) {
        (Some(SessionConfigOptionCategory::Model), SessionConfigKind::Select(select)) => {
            Some((&option.id, select))
        }
        _ => None,
    })
}

pub(crate) fn of_options(options: &[SessionConfigOption]) -> Option<SessionModelState> {
    let (id, select) = find_option(options)?;
    let models = select.options.iter().map(|choice| {
        let mut model = ModelInfo::new(choice.value.as_str(), &choice.name);
        (model.description, model.meta) = (choice.description.clone(), choice.meta.clone());
        model
    });
    let mut state = SessionModelState::new(select.current_value.as_str(), models);
    state.meta.clone_from(&options.iter().find(|option| option.id == *id)?.meta);
    Some(state)
}

pub(crate) fn to_option(models: &SessionModelState) -> SessionConfigOption {
    let choices = models.available_models.iter().map(|model| {
        let mut choice = SessionConfigSelectOption::new(model.model_id.as_str(), &model.name);
        (choice.description, choice.meta) = (model.description.clone(), model.meta.clone());
        choice
    });
    let select =
        SessionConfigSelect::new(models.current_model_id.as_str(), choices.collect::<Vec<_>>());
    let mut option = SessionConfigOption::new(MODEL_OPTION, "Model", select);
    option.meta.clone_from(&models.meta);
    option.with_category(SessionConfigOptionCategory::Model)
}
